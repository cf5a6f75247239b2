// What one minion returned.

import { h } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";
import { badge } from "./widgets.js";

/** @import { Tone } from "./widgets.js" */

/** @typedef {{text?: string, omitted?: number, end?: string}} Excerpt A whole text, or its start and its end. */
/** @typedef {Excerpt & {name?: string}} Block */
/**
 * @typedef {object} State
 * @property {string} verdict
 * @property {string} id
 * @property {string} function
 * @property {string} name
 * @property {string} [sls]
 * @property {Excerpt} comment
 * @property {Block[]} [changes]
 * @property {number} milliseconds
 */
/**
 * @typedef {object} Outcome One minion's part in a job. A state run has verdicts and states; anything else, text and blocks.
 * @property {string} id
 * @property {string} ending
 * @property {boolean} [queued] in a batch that has not reached it
 * @property {string} [reason] why the job was not sent to it
 * @property {number} [retcode]
 * @property {string} [text] the start of the result
 * @property {Block[]} [blocks]
 * @property {Record<string, number>} [verdicts]
 * @property {State[]} [states]
 * @property {boolean} [partial] the blocks or states must be asked for
 * @property {boolean} [withheld]
 */

/** @type {Record<string, Tone>} */
const verdictTones = { failed: "bad", changed: "info", "would change": "warn", unchanged: "quiet" };

/** @type {Record<string, string>} */
const withoutResult = {
  waiting: "The minion has not returned yet.",
  silent: "The minion was not connected or has stopped answering, or the job was killed there. If it still returns, the result appears here.",
  cancelled: "The batch stopped before it reached this minion.",
};

/**
 * gist is what a minion's row says while it is closed.
 * @param {Outcome} outcome
 */
export function gist({ text, retcode, verdicts, withheld }) {
  if (withheld) return h("span.muted", "Hidden");
  if (verdicts) {
    return Object.entries(verdictTones).map(([verdict, tone]) => verdicts[verdict] > 0 && badge(tone, `${number(verdicts[verdict])} ${verdict}`));
  }
  return [retcode ? badge("bad", `exit code ${retcode}`) : null, text && h("span.mono.clip", text)];
}

/**
 * detail is what a minion's row says once it is opened.
 * @param {Outcome} outcome
 * @param {string} whole the URL of the whole result
 */
export function detail({ ending, queued, reason, blocks = [], states, withheld }, whole) {
  if (withheld) return h("p.muted", "This may hold pillar values. Seeing it needs the right @pillar.");
  if (queued) return h("p.muted", "The batch has not reached this minion yet.");
  if (reason) return h("p.muted", `The job was not sent to it: ${reason}.`);
  if (Object.hasOwn(withoutResult, ending)) return h("p.muted", withoutResult[ending]);
  return [
    states ? drawStates(states, whole) : blocks.map((block) => drawBlock(block, whole)),
    h("a.download", { href: whole, download: true }, "Download"),
  ];
}

/**
 * drawStates keeps the master's order, failures first, and folds away the states that changed nothing.
 * @param {State[]} states
 * @param {string} whole
 */
function drawStates(states, whole) {
  const { unchanged = [], notable = [] } = Object.groupBy(states, (state) => (state.verdict === "unchanged" ? "unchanged" : "notable"));
  return [
    notable.map((state) => drawState(state, whole)),
    unchanged.length > 0 && h("details.unchanged",
      h("summary", `${count(unchanged.length, "state")} unchanged`),
      unchanged.map((state) => drawState(state, whole))),
  ];
}

/**
 * @param {State} state
 * @param {string} whole
 */
function drawState(state, whole) {
  const tone = verdictTones[state.verdict];
  const { comment, changes = [] } = state;
  return h(`article.state.${tone}`,
    h("header",
      badge(tone, state.verdict),
      h("strong", state.id),
      h("span.mono.muted", state.function, state.name !== state.id && ` ${state.name}`),
      h("span.aside", [state.sls, duration(state.milliseconds)].filter(Boolean).join(" · "))),
    comment.omitted ? drawBlock(comment, whole) : comment.text && h("p", comment.text),
    changes.map((block) => drawBlock(block, whole)));
}

/**
 * @param {Block} block
 * @param {string} whole
 */
function drawBlock({ name, text = "", omitted, end = "" }, whole) {
  const draw = name === "diff" ? drawDiff : String;
  return h("figure.block",
    name && h("figcaption", name),
    h("pre", draw(text) || "(empty)"),
    omitted ? [drawOmission(omitted, whole), h("pre.end", h("span", draw(end)))] : null);
}

/** @type {(omitted: number, whole: string) => HTMLElement} */
const drawOmission = (omitted, whole) => h("p.callout.warn",
  `This is too long to show. ${bytes(omitted)} are left out here, and the end follows. `,
  h("a", { href: whole, download: true }, "Download the whole result"));

/** @type {Record<string, string>} */
const diffTones = { "+": ".good", "-": ".bad", "@": ".quiet" };

/** @param {string} diff */
const drawDiff = (diff) => diff.split("\n").map((line) => h(`span.line${diffTones[line[0]] ?? ""}`, line, "\n"));
