import { refused } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { endings, jobTable } from "../lib/outcome.js";
import { card, empty, field, form, heading, input, problem, select } from "../lib/widgets.js";

/** @import { Job } from "../lib/outcome.js" */
/** @import { Page } from "../lib/page.js" */

const refreshInterval = 5000;
const jobsPerPage = 25;
const filters = ["fun", "minion", "user", "outcome", "since", "until"];

/** @param {Page} page */
export default async function jobs(page) {
  const asked = Object.fromEntries(filters.map((name) => [name, page.query[name]]));
  const filtered = Object.values(asked).some(Boolean);
  const load = () => page.api.get("reports", { ...asked, before: page.query.before, limit: jobsPerPage });
  const list = await page.live(refreshInterval, load, (found) => drawList(page, found, filtered))
    .catch((error) => (refused(error, 400) ? problem(error) : Promise.reject(error)));
  return [heading("Jobs", null, page.may.run && h("a.button.primary", { href: page.link("run") }, "Run a job")), drawFilters(page, filtered), list];
}

/**
 * localTime returns a time as a field for date and time holds it. The address has it in UTC, to mean the same to everyone.
 * @param {string} time
 */
function localTime(time) {
  const date = new Date(time);
  return isNaN(date.getTime()) ? "" : new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/**
 * @param {Page} page
 * @param {boolean} filtered
 */
function drawFilters(page, filtered) {
  const { fun, minion, user, outcome, since, until } = page.query;
  /** @param {Record<string, string>} values */
  const apply = (values) => page.go(page.link("jobs", {
    ...values,
    since: values.since && new Date(values.since).toISOString(),
    until: values.until && new Date(`${values.until}:59.999`).toISOString(),
  }));
  const outcomes = Object.entries(endings).map(([name, [, label]]) => [name, label]);
  return form(".filters", apply,
    field("Function", input("fun", { value: fun, placeholder: "such as state.*" })),
    field("Minion", input("minion", { value: minion, placeholder: "its whole id" })),
    field("User", input("user", { value: user, placeholder: "as in the list" })),
    field("Outcome", select("outcome", [["", "Any"], ...outcomes], outcome)),
    field("From", input("since", { type: "datetime-local", value: localTime(since), max: "9999-12-31T23:59" })),
    field("To", input("until", { type: "datetime-local", value: localTime(until), max: "9999-12-31T23:59" })),
    h(".actions", h("button", { id: "search" }, "Filter"), filtered && h("a.button", { id: "clear", href: page.link("jobs") }, "Clear")));
}

/**
 * @param {Page} page
 * @param {{jobs: Job[], next?: string}} found
 * @param {boolean} filtered
 */
function drawList(page, { jobs, next }, filtered) {
  const { before } = page.query;
  const nothing = filtered
    ? empty("No job matches", "A minion or a user must be given in full. A function may end in *.")
    : empty("No jobs", "Jobs from the console, the command line and the API are listed here.");
  return card(null, null,
    jobs.length ? jobTable(page, jobs) : nothing,
    (before || next) && h("nav.pager", { "aria-label": "Pages" },
      h("a.button", { id: "newest", href: Boolean(before) && page.vary({ before: null }) }, "Newest"),
      h("a.button", { id: "older", href: next && page.vary({ before: next }) }, "Older")));
}
