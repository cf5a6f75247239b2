import { columns, ranking } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { count, number, sum } from "../lib/format.js";
import { jobTable } from "../lib/outcome.js";
import { card, empty, heading, later, status, tabs } from "../lib/widgets.js";

const recentJobs = 6;
const rankedValues = 5;

export default async function overview(page) {
  const [tiles, charts, recent] = [h(".tiles"), h(".pair"), h("")];
  await Promise.all([
    page.watch(5000, () => page.api.get("fleet"), (fleet) => fill(tiles, drawTiles(page, fleet))),
    page.may.activity && page.watch(15000, () => page.api.get(["fleet", "activity"], { hours: page.query.hours }),
      (periods) => fill(charts, drawCharts(periods))),
  ]);
  const watchJobs = () =>
    page.watch(5000, () => page.api.get("reports", { limit: recentJobs }), ({ jobs }) => fill(recent, drawRecent(page, jobs)));
  const census = page.api.get(["fleet", "census"]);
  return [
    heading("Overview", null, page.may.activity && tabs(page, "hours", [["24", "24 hours"], ["6", "6 hours"], ["1", "1 hour"]])),
    tiles, charts,
    h(".split", page.may.jobs && later(watchJobs(), () => recent), h(".stack",
      card("Versions", null, later(census, ({ versions, total }) => drawCensus(page, versions, total))),
      card("Systems", null, later(census, ({ systems, total }) => drawCensus(page, systems, total))))),
  ];
}

function drawTiles(page, { accepted, connected, pending, false_claims }) {
  const tile = (label, n, tone, note, href) =>
    h("a.card.tile", { id: `tile-${label}`, href }, status(n ? tone : "quiet", label), h("strong", number(n)), h("span.muted", note));
  const lost = accepted - connected;
  return [
    tile("Connected", connected, "good", `of ${count(accepted, "minion")}`, page.link("minions", { show: "connected" })),
    tile("Lost", lost, "bad", "accepted, but not connected", page.link("minions", { show: "lost" })),
    page.may.keys && tile("Pending keys", pending, "info", "waiting to be accepted", page.link("keys")),
    page.may.claims && tile("False claims", false_claims, "warn", "minions with untrue grains", page.link("minions", { show: "false" })),
  ];
}

function drawCharts(periods) {
  const [jobs, failing, failures] = ["jobs", "failing", "failures"].map((name) => sum(periods, (period) => period[name]));
  return [
    card("Jobs", [status("info", `${number(jobs - failing)} clean`), status("bad", `${number(failing)} with failures`)],
      columns(periods, [["info", "clean", (p) => p.jobs - p.failing], ["bad", "with failures", (p) => p.failing]])),
    card("Failures", status("bad", count(failures, "failed return")), columns(periods, [["bad", "failed returns", (p) => p.failures]])),
  ];
}

const drawRecent = (page, jobs) => card("Recent jobs", h("a", { id: "all-jobs", href: page.link("jobs") }, "All jobs"),
  jobs.length ? jobTable(page, jobs) : empty("No jobs yet", page.may.run && h("a", { href: page.link("run") }, "Run the first one")));

function drawCensus(page, rows, total) {
  if (!rows.length) return empty("Nothing to count", "Minions report this once they are accepted.");
  const rest = total - sum(rows.slice(0, rankedValues), (row) => row.count);
  const shown = rows.slice(0, rankedValues).concat(rest ? { value: "Others", count: rest } : []);
  return ranking(shown, ({ grain, value }) => page.link("minions", { tgt: `${grain}:${value}`, tgt_type: "grain" }));
}
