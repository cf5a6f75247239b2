import { h } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import { badge, card, empty, heading, status, table } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Column, Tone } from "../lib/widgets.js" */

/**
 * @typedef {object} Automation A reactor file, a scheduled job or an event returner.
 * @property {"reactor" | "schedule" | "returner"} kind
 * @property {string} name empty for what concerns all of its kind
 * @property {string[]} when
 * @property {string} [function]
 * @property {string} [next]
 * @property {number} [waiting]
 * @property {number} runs
 * @property {string} [last_run]
 * @property {string} [last_jid]
 * @property {"running" | "succeeded" | "failed" | "unanswered"} [last_result]
 * @property {number} errors
 * @property {string} [last_error_at]
 * @property {string} [last_error]
 */

const refreshInterval = 5000;

/** @type {Record<string, Tone>} */
const tones = { running: "info", succeeded: "good", failed: "bad", unanswered: "warn" };

/** @param {Page} page */
export default async function reactors(page) {
  return [
    heading("Reactors", "What starts by itself: on an event, or at a set time."),
    await page.live(refreshInterval, () => page.api.get("reactors"), (all) => draw(page, all)),
  ];
}

/**
 * @param {Page} page
 * @param {Automation[]} all
 */
function draw(page, all) {
  if (all.length === 0) {
    return card(null, null, empty("Nothing starts by itself", "Give the tenant a ", h("code", "reactor"), " or a ", h("code", "schedule"), "."));
  }
  /** @type {Column<Automation>[]} */
  const outcome = [["Last run", (one) => lastRun(page, one), ".whole"], ["Last error", lastError, ".wide"]];
  return [
    section("Reactors", all.filter(({ kind }) => kind === "reactor"), [
      ["File", ({ name }) => name, ".lead.whole"],
      ["Events", (one) => one.when.map((tag) => h("div", tag)), ".mono.subject"],
      ...outcome,
    ]),
    section("Schedule", all.filter(({ kind }) => kind === "schedule"), [
      ["Name", (one) => [h("div", one.name), h("div.muted.mono", one.function)], ".lead"],
      ["When", (one) => [h("div.mono", one.when), one.next && h("div.muted", "next ", when(one.next))]],
      ...outcome,
    ]),
    section("Event returners", all.filter(({ kind }) => kind === "returner"), [["Name", ({ name }) => name, ".lead"], ...outcome]),
  ];
}

/**
 * @param {string} title
 * @param {Automation[]} rows
 * @param {Column<Automation>[]} columns
 */
function section(title, rows, columns) {
  const waiting = rows.reduce((total, row) => total + (row.waiting ?? 0), 0);
  const ofAll = rows.find(({ name }) => name === "");
  return rows.length > 0 && card(title, waiting > 0 && badge("warn", `${count(waiting, "event")} waiting`),
    ofAll?.last_error_at && h("p.callout.warn", when(ofAll.last_error_at), ": ", ofAll.last_error),
    table(columns, rows.filter((row) => row !== ofAll), ({ name }) => name));
}

/**
 * @param {Page} page
 * @param {Automation} one
 */
function lastRun(page, { runs, last_run: time, last_jid: jid, last_result: result }) {
  if (!time) return h("span.muted", "Never");
  return [
    h("div", jid && result ? [h("a", { href: page.link(["jobs", jid]) }, when(time)), " ", status(tones[result], result)] : when(time)),
    h("div.muted", count(runs, "run")),
  ];
}

/** @param {Automation} one */
function lastError({ errors, last_error_at: time, last_error: text, last_run: ran }) {
  if (!time) return h("span.muted", "None");
  const isLatest = !ran || new Date(time) > new Date(ran);
  return [h("div", status(isLatest ? "bad" : "quiet", count(errors, "error")), h("span.muted", ", the last ", when(time))), h("div", text)];
}
