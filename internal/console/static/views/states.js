// The fleet's state: each minion's last highstate, and the states that fail on the most minions.

import { h } from "../lib/dom.js";
import { count, number, sum, when } from "../lib/format.js";
import { countsOf, nameOf, verdictOf, verdicts } from "../lib/highstate.js";
import { card, empty, heading, later, loadPage, pager, pageSize, table, tabs } from "../lib/widgets.js";

/** @import { Counts, Highstate, State } from "../lib/highstate.js" */
/** @import { Page } from "../lib/page.js" */

/** @typedef {{message: string, minions: number, some: string[]}} Message */
/** @typedef {State & {minions: number, messages: Message[], other_messages: number}} FailingState */
/** @typedef {{states: FailingState[], total: number, partial?: boolean}} Report */
/** @typedef {{total: number, minions: Highstate[]}} HighstatePage */

const refreshInterval = 10_000;
const [fewStates, manyStates] = [5, 100];

/** @param {Page} page */
export default async function states(page) {
  const { show, all } = page.query;
  /** @type {() => Promise<[Counts, HighstatePage]>} */
  const load = () => Promise.all([
    page.api.get(["fleet", "states"]),
    loadPage(page, (offset) => page.api.get(["fleet", "states", "minions"], { show, offset, limit: pageSize })),
  ]);
  const wantsFailures = !show || show === "failed";
  const failing = wantsFailures && later(page.live(refreshInterval,
    () => page.api.get(["fleet", "states", "failing"], { limit: all ? manyStates : fewStates }),
    (report) => drawFailing(page, report), h("")), (drawn) => drawn);
  const dryRun = page.link("run", { tgt: "*", tgt_type: "glob", fun: "state.apply", args: "test=True" });
  return [
    heading("States", "Each minion's last highstate, whoever started it.", page.may.run && h("a.button", { id: "check", href: dryRun }, "Check with a dry run")),
    failing,
    await page.live(refreshInterval, load, ([counts, found]) => drawList(page, counts, found)),
  ];
}

/**
 * @param {Page} page
 * @param {Report} report
 */
function drawFailing(page, { states, total, partial }) {
  if (total === 0) return null;
  const rest = total > states.length && (page.query.all
    ? `The first ${number(states.length)} of ${number(total)}`
    : h("a", { id: "all-states", href: page.vary({ all: "true" }) }, `Show more of the ${number(total)}`));
  return card("States that fail on the most minions", rest,
    h("", states.map((state) => drawState(page, state))),
    partial && h("p.padded.muted", "There are too many different states and messages to count them all."));
}

/**
 * @param {Page} page
 * @param {FailingState} state
 */
const drawState = (page, state) => h("article.failure", { "data-key": `${state.sls} ${state.state} ${state.function}` },
  h("header", nameOf(state), h("span.badge.bad", count(state.minions, "minion"))),
  state.messages.map(({ message, minions, some }) => h("", { "data-key": message },
    h("pre", message || "(no message)"),
    h("p", state.messages.length > 1 && `${count(minions, "minion")}: `,
      some.map((id, i) => [i > 0 && ", ", h("a", { href: page.link(["minions", id]) }, id)]),
      minions > some.length && ` and ${number(minions - some.length)} more`))),
  state.other_messages > 0 && h("p", `${count(state.other_messages, "rarer message")} not shown`));

/**
 * @param {Page} page
 * @param {Counts} counts
 * @param {HighstatePage} found
 */
function drawList(page, counts, { total, minions }) {
  const all = sum(Object.values(counts));
  /** @type {[string, string, number][]} */
  const choices = Object.entries(verdicts).map(([name, [, label]]) => [name, label, counts[name]]);
  return card(null, null,
    tabs(page, "show", [["", "All", all], ...choices]),
    minions.length === 0 ? empty("None", all ? "No minion is in this state." : "A minion appears here once its key is accepted.") : table([
      ["Minion", (run) => h("a", { href: page.link(["minions", run.id]) }, run.id), ".lead"],
      ["Verdict", verdictOf, ".whole"],
      ["When", (run) => run.time && when(run.time), ".muted"],
      ["States", countsOf, ".muted"],
      ["First failure", ({ failures }) => failures && h("span.clip", failures[0].state || failures[0].message)],
    ], minions, (run) => run.id),
    pager(page, total));
}
