// The steps of a job that runs on the master: the states of an orchestration, and the jobs that each has started.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { card, status } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Tone } from "../lib/widgets.js" */

/**
 * @typedef {object} Step
 * @property {string} id empty for a job that a runner has started outside any state
 * @property {string} fun
 * @property {string} name
 * @property {keyof typeof states} state
 * @property {string} comment
 * @property {boolean} changed
 * @property {number} duration in seconds
 * @property {string[]} jids
 */
/** @typedef {{total: number, steps: Step[]}} Steps */

/** @satisfies {Record<string, [Tone, string]>} */
const states = {
  running: ["info", "Running"],
  succeeded: ["good", "Succeeded"],
  failed: ["bad", "Failed"],
  would_change: ["warn", "Would change"],
  interrupted: ["warn", "Interrupted"],
};

const stepsPerPage = 100;

/**
 * loadSteps gets the steps from the one that the address names.
 * @param {Page} page
 * @returns {Promise<Steps>}
 */
export const loadSteps = (page) => page.api.get(["jobs", page.id, "steps"], { offset: firstStep(page), limit: stepsPerPage });

/** @param {Page} page */
const firstStep = (page) => Math.max(0, Math.trunc(Number(page.query.step)) || 0);

/**
 * drawSteps lists the steps, if the job has any.
 * @param {Page} page
 * @param {Steps} steps
 */
export function drawSteps(page, { total, steps }) {
  const first = firstStep(page);
  const more = total > stepsPerPage && h(".actions",
    h("a.button", { id: "earlier", href: first > 0 && page.vary({ step: Math.max(0, first - stepsPerPage) }) }, "Earlier"),
    h("a.button", { id: "later", href: first + stepsPerPage < total && page.vary({ step: first + stepsPerPage }) }, "Later"));
  return total > 0 && card("Steps", count(total, "step"), h("ol.steps", steps.map((step) => drawStep(page, step))), more);
}

/**
 * @param {Page} page
 * @param {Step} step
 */
function drawStep(page, { id, fun, name, state, comment, changed, duration, jids }) {
  const [tone, label] = states[state];
  const finished = state !== "running" && state !== "interrupted";
  return h("li.step",
    h(".line",
      h("strong", id || fun),
      h("span.mono.muted", [id && fun, name !== id && name].filter(Boolean).join(" ")),
      finished && h("span.muted", `${duration.toFixed(1)} s`),
      status(tone, state === "succeeded" && changed ? "Changed" : label)),
    comment && h("pre", comment),
    jids.length > 0 && h("p.jobs", jids.map((jid) => h("a", { href: page.link(["jobs", jid]) }, `Job ${jid}`))));
}
