// What a minion gets and why, as a card of its page.

import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, card, facts, form, input, later, status } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/page.js" */

/** @typedef {{file: string, line?: number}} Rule */
/** @typedef {{sls?: string[], env: string, target: string, place?: string, untrusted_grains?: string[]}} TopEntry */
/**
 * @typedef {object} Explanation
 * @property {{name: string, target: string, rule?: Rule}[]} [groups]
 * @property {TopEntry[]} [state_top]
 * @property {string[]} [state_errors]
 * @property {TopEntry[]} [pillar_top]
 * @property {string[]} [pillar_errors]
 * @property {{env: string, allowed: boolean, reason: string, rule?: Rule}[]} [pillar_envs]
 * @property {string[]} [file_envs]
 */

/**
 * @param {Page} page
 * @param {string} id
 */
export function explanation(page, id) {
  const answer = h("", { "aria-live": "polite" });
  /** @param {Record<string, string>} values */
  async function tryFile({ file }) {
    fill(answer);
    const { served, summary } = await page.api.get(["explain", id], { file });
    fill(answer, h("p.padded", badge(served ? "good" : "bad", served ? "served" : "not served"), " ", summary));
  }
  return card("Explain", "What it gets, and why",
    later(page.api.get(["explain", id]), drawExplanation),
    form(".toolbar.padded", tryFile,
      input("file", { class: "mono", required: true, placeholder: "salt://path/to/file", "aria-label": "File" }), h("button", "May it read this?")),
    answer);
}

/** @param {Rule} [rule] */
const placeOf = (rule) => rule && (rule.line ? `${rule.file}:${rule.line}` : rule.file);

/** @param {(string | undefined)[]} words */
const because = (...words) => h("small", words.filter(Boolean).join(" · "));

/**
 * @template T
 * @param {T[] | undefined} items
 * @param {(item: T) => Child} draw
 */
const list = (items, draw) => (items?.length ? items.map((item) => h("", draw(item))) : h("span.muted", "None"));

/** @param {TopEntry} entry */
const drawEntry = ({ sls, env, target, place, untrusted_grains: claimed }) => [
  h("span.mono", sls?.join(", ")), claimed && badge("warn", `rests on ${count(claimed.length, "claim")}: ${claimed.join(", ")}`),
  because(target, env, place),
];

/** @type {(entries?: TopEntry[], errors?: string[]) => Child} */
const drawTop = (entries, errors) => (errors ? errors.map((error) => h("p.callout.bad", error)) : list(entries, drawEntry));

/** @param {Explanation} why */
const drawExplanation = (why) => facts([
  ["Groups", list(why.groups, (group) => [group.name, because(group.target, placeOf(group.rule))])],
  ["States", drawTop(why.state_top, why.state_errors)],
  ["Pillar", drawTop(why.pillar_top, why.pillar_errors)],
  ["Pillar from", list(why.pillar_envs, (env) => [status(env.allowed ? "good" : "bad", env.env), because(env.reason, placeOf(env.rule))])],
  ["Files from", list(why.file_envs, (env) => env)],
]);
