import { columns, ranking } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count, number, sum } from "../lib/format.js";
import { drawCounts } from "../lib/highstate.js";
import { jobTable } from "../lib/outcome.js";
import { card, empty, heading, later, status, tabs } from "../lib/widgets.js";
import firstSteps from "./start.js";

/** @import { Ranked } from "../lib/chart.js" */
/** @import { Counts } from "../lib/highstate.js" */
/** @import { Job } from "../lib/outcome.js" */
/** @import { Page } from "../lib/page.js" */
/** @import { Tone } from "../lib/widgets.js" */

/** @typedef {{accepted: number, connected: number, pending: number, false_claims: number}} Fleet */
/** @typedef {{start: string, jobs: number, failing: number, unanswered: number, failures: number}} Period */
/** @typedef {{total: number, versions: Ranked[], systems: Ranked[]}} Census */

const [often, seldom] = [5000, 15_000];
const recentJobs = 6;
const rankedValues = 5;

/** @param {Page} page */
export default async function overview(page) {
  const { may, api } = page;
  const [start, tiles, states, charts] = await Promise.all([
    may.users && firstSteps(page),
    page.live(often, () => api.get("fleet"), (fleet) => drawTiles(page, fleet), h(".tiles")),
    may.states && page.live(seldom, () => api.get(["fleet", "states"]), (counts) => drawStates(page, counts)),
    may.activity && page.live(seldom, () => api.get(["fleet", "activity"], { hours: page.query.hours }), drawCharts, h(".pair")),
  ]);
  const recent = may.jobs && page.live(often, () => api.get("reports", { limit: recentJobs }), ({ jobs }) => drawRecent(page, jobs));
  /** @type {Promise<Census>} */
  const census = api.get(["fleet", "census"]);
  return [
    heading("Overview", null, may.activity && tabs(page, "hours", [["24", "24 hours"], ["6", "6 hours"], ["1", "1 hour"]])),
    start, tiles, states, charts,
    h(".split", recent && later(recent, (drawn) => drawn), h(".stack",
      card("Versions", null, later(census, ({ versions, total }) => drawCensus(page, versions, total))),
      card("Systems", null, later(census, ({ systems, total }) => drawCensus(page, systems, total))))),
  ];
}

/**
 * @param {Page} page
 * @param {Fleet} fleet
 */
function drawTiles(page, { accepted, connected, pending, false_claims }) {
  /** @type {(label: string, n: number, tone: Tone, note: string, href: string) => HTMLElement} */
  const tile = (label, n, tone, note, href) =>
    h("a.card.tile", { id: `tile-${label}`, href }, status(n ? tone : "quiet", label), h("strong", number(n)), h("span.muted", note));
  const lost = accepted - connected;
  return [
    tile("Connected", connected, "good", `of ${count(accepted, "minion")}`, page.link("minions", { show: "connected" })),
    tile("Lost", lost, "bad", "disconnected, or not responding", page.link("minions", { show: "lost" })),
    page.may.keys && tile("Pending keys", pending, "info", "waiting to be accepted", page.link("keys")),
    page.may.claims && tile("False claims", false_claims, "warn", "minions with untrue grains", page.link("minions", { show: "false" })),
  ];
}

/**
 * @param {Page} page
 * @param {Counts} counts
 */
const drawStates = (page, counts) =>
  card("Last highstate", h("a", { id: "all-states", href: page.link("states") }, "All states"), drawCounts(page, counts));

/** @type {[tone: Tone, label: string, countOf: (period: Period) => number][]} */
const jobSeries = [
  ["info", "clean", (period) => period.jobs - period.failing - period.unanswered],
  ["warn", "not fully answered", (period) => period.unanswered],
  ["bad", "with failures", (period) => period.failing],
];

/** @param {Period[]} periods */
function drawCharts(periods) {
  /** @param {Period} period */
  const failures = (period) => period.failures;
  return [
    card("Jobs", jobSeries.map(([tone, label, countOf]) => status(tone, `${number(sum(periods, countOf))} ${label}`)), columns(periods, jobSeries)),
    card("Failures", status("bad", count(sum(periods, failures), "failed return")), columns(periods, [["bad", "failed returns", failures]])),
  ];
}

/**
 * @param {Page} page
 * @param {Job[]} jobs
 */
const drawRecent = (page, jobs) => card("Recent jobs", h("a", { id: "all-jobs", href: page.link("jobs") }, "All jobs"),
  jobs.length ? jobTable(page, jobs) : empty("No jobs yet", page.may.run && h("a", { href: page.link("run") }, "Run the first one")));

/**
 * @param {Page} page
 * @param {Ranked[]} rows
 * @param {number} total
 */
function drawCensus(page, rows, total) {
  if (!rows.length) return empty("Nothing to count", "Minions report this once they are accepted.");
  const rest = total - sum(rows.slice(0, rankedValues), (row) => row.count);
  const shown = rows.slice(0, rankedValues).concat(rest ? { value: "Others", count: rest } : []);
  return ranking(shown, ({ grain, value }) => page.link("minions", { tgt: `${grain}:${value}`, tgt_type: "grain" }));
}
