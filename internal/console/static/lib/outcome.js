// How jobs went, as lists show it.

import { h } from "./dom.js";
import { number, sum, when } from "./format.js";
import { meter, status, table } from "./widgets.js";

/** @import { Page } from "./page.js" */
/** @import { Tone } from "./widgets.js" */

/** @typedef {Record<string, number>} Tally How many of a job's minions have each ending. */
/**
 * @typedef {object} Job
 * @property {string} jid
 * @property {string} started
 * @property {string} fun
 * @property {string} args cut short, as is the target
 * @property {string} tgt
 * @property {string} tgt_type
 * @property {string} user
 * @property {Tally} tally
 * @property {string} [ending] on the minion that the list is about, if it is about one
 */

/**
 * endings are the ways that a job can stand on a minion, the most pressing first.
 * @type {Record<string, [tone: Tone, label: string]>}
 */
export const endings = {
  failed: ["bad", "Failed"],
  silent: ["warn", "No answer"],
  waiting: ["quiet", "Waiting"],
  cancelled: ["quiet", "Not run"],
  succeeded: ["good", "Succeeded"],
};

/** @param {Tally} tally */
export const total = (tally) => sum(Object.values(tally));

/** @param {Tally} tally */
export const progress = (tally) =>
  meter(["succeeded", "failed", "silent", "waiting", "cancelled"].map((name) => [endings[name][0], tally[name]]));

/** @param {Tally} tally */
function verdict(tally) {
  const worst = Object.keys(endings).find((name) => tally[name] > 0) ?? "succeeded";
  const [tone, label] = endings[worst];
  const share = worst === "succeeded" ? number(tally[worst]) : `${number(tally[worst])} of ${number(total(tally))}`;
  return status(tone, `${share} ${worst === "silent" ? "silent" : label.toLowerCase()}`);
}

/** @type {(page: Page, job: Job) => HTMLElement} */
const drawCall = (page, { jid, fun, args }) => h("",
  h("a.mono", { href: page.link(["jobs", jid]) }, fun),
  args && h("span.mono.clip.arguments", { title: args }, args));

/**
 * @param {Page} page
 * @param {Job[]} jobs
 */
export const jobTable = (page, jobs) => table([
  ["Function", (job) => drawCall(page, job), ".lead"],
  ["Target", (job) => h("span.mono.clip", job.tgt)],
  ["User", (job) => job.user],
  ["Started", (job) => when(job.started), ".muted"],
  ["Result", (job) => (job.ending ? status(...endings[job.ending]) : verdict(job.tally)), ".tight"],
], jobs, (job) => job.jid);
