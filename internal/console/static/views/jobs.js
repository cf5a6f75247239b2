import { fill, h } from "../lib/dom.js";
import { jobTable } from "../lib/outcome.js";
import { card, empty, heading } from "../lib/widgets.js";

export default async function jobs(page) {
  const list = h("");
  const { before } = page.query;
  await page.watch(5000, () => page.api.get("reports", { before, limit: 25 }), ({ jobs, next }) => fill(list, card(null, null,
    jobs.length ? jobTable(page, jobs) : empty("No jobs", "Jobs from the console, the command line and the API are listed here."),
    (before || next) && h("nav.pager", { "aria-label": "Pages" },
      h("a.button", { id: "newest", href: before && page.link("jobs") }, "Newest"),
      h("a.button", { id: "older", href: next && page.vary({ before: next }) }, "Older")))));
  return [heading("Jobs", null, page.may.run && h("a.button.primary", { href: page.link("run") }, "Run a job")), list];
}
