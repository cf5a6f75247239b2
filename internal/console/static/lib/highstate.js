// How highstates went, as the Overview, the States view and a minion's page show it.

import { h } from "./dom.js";
import { count, number, sum } from "./format.js";
import { badge, meter, status } from "./widgets.js";

/** @import { Page } from "./page.js" */
/** @import { Tone } from "./widgets.js" */

/** @typedef {Record<string, number>} Counts Minions, by the verdict of their last highstate. */
/** @typedef {{sls: string, state: string, function: string}} State All are empty for the failure of a whole highstate. */
/**
 * @typedef {object} Highstate
 * @property {string} id of the minion
 * @property {string} verdict
 * @property {string} [time]
 * @property {string} [jid]
 * @property {boolean} dry_run
 * @property {number} states
 * @property {number} changed
 * @property {number} failed
 * @property {(State & {message: string})[]} [failures]
 */

/**
 * verdicts are the most pressing first.
 * @type {Record<string, [tone: Tone, label: string]>}
 */
export const verdicts = {
  failed: ["bad", "Failed"],
  would_change: ["warn", "Would change"],
  changed: ["info", "Changed"],
  clean: ["good", "Clean"],
  never_run: ["quiet", "Never run"],
};

/** @param {Highstate} run */
export const verdictOf = (run) => [status(...verdicts[run.verdict]), run.dry_run && badge("quiet", "dry run")];

/** @param {Highstate} run */
export function countsOf({ verdict, states, changed, failed, dry_run }) {
  if (verdict === "never_run" || (verdict === "failed" && states === 0)) return "";
  const parts = [count(states, "state"), changed && `${number(changed)} ${dry_run ? "would change" : "changed"}`, failed && `${number(failed)} failed`];
  return parts.filter(Boolean).join(", ");
}

/** @param {State} state */
export const nameOf = ({ sls, state, function: fun }) => (state
  ? [h("strong", state), h("span.mono.muted", sls ? `${fun} in ${sls}` : fun)]
  : h("strong", "The highstate did not run"));

/**
 * drawCounts draws a bar, and a link to the minions of each verdict.
 * @param {Page} page
 * @param {Counts} counts
 */
export const drawCounts = (page, counts) => h(".verdicts",
  sum(Object.values(counts)) > 0 && meter(Object.entries(verdicts).map(([name, [tone]]) => [tone, counts[name]])),
  h("ul", Object.entries(verdicts).map(([name, [tone, label]]) => h("li",
    h("a", { id: `states-${name}`, href: page.link("states", { show: name }) }, status(tone, label), h("strong", number(counts[name])))))));
