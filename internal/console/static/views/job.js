// One job. The master counts, sorts and pages, so a job for 100,000 minions costs the browser what one for 50 does.

import { isDryRun } from "../lib/call.js";
import { fill, h, keep } from "../lib/dom.js";
import { count, number, sentence, when } from "../lib/format.js";
import { endings, progress, total } from "../lib/outcome.js";
import { detail, gist } from "../lib/result.js";
import { describeTarget } from "../lib/target.js";
import { action, askFor, badge, card, checkbox, empty, heading, input, later, offsetOf, pager, pageSize, status, tabs } from "../lib/widgets.js";
import { drawSteps, loadSteps } from "./steps.js";

/** @import { Call } from "../lib/call.js" */
/** @import { Job, Tally } from "../lib/outcome.js" */
/** @import { Page } from "../lib/page.js" */
/** @import { Outcome } from "../lib/result.js" */

/**
 * @typedef {object} Batch
 * @property {number} size
 * @property {string} asked the size as it was typed
 * @property {number} wait in seconds
 * @property {boolean} failhard
 * @property {"running" | "stopping" | "stopped" | "finished"} state
 * @property {string} [reason] why it has halted
 */
/** @typedef {{job: Job, call?: Call, batch?: Batch, total: number, outcomes: Outcome[]}} Report */

/** Arguments longer than this go below the title. */
const maxTitle = 100;

/** @param {Page} page */
export default function job(page) {
  /** @type {Call | undefined} asked for only once, since it may be large */
  let call;

  async function load() {
    /** @type {Report} */
    const report = await page.api.get(["reports", page.id], { show: page.query.show, offset: offsetOf(page), limit: pageSize, call: !call });
    call ??= /** @type {Call} */ (report.call);
    return { ...report, call, steps: call.on_master ? await loadSteps(page) : null };
  }

  return page.live(refreshInterval, load, (report) => [
    drawHeading(page, report.job, report.call),
    drawProgress(page, report, report.call),
    report.steps && drawSteps(page, report.steps),
    drawOutcomes(page, report),
  ]);
}

/**
 * refreshInterval never ends the refreshing, since a minion that the master has given up on may still return.
 * @param {Report} report
 */
function refreshInterval({ job: { tally }, batch }) {
  if (tally.waiting > 0 || batch?.state === "running" || batch?.state === "stopping") return 500;
  return tally.silent > 0 ? 3000 : 60_000;
}

/**
 * @param {Page} page
 * @param {Job} job
 * @param {Call} call
 */
function drawHeading(page, { jid, user, started }, call) {
  const dry = isDryRun(call);
  const inTitle = call.args.length <= maxTitle && !call.args.includes("\n");
  const title = [h("span.mono", call.fun), " ", inTitle && h("span.mono.muted.arguments", call.args)];
  const about = [
    dry && [badge("warn", "Dry run"), " "],
    "On ", call.on_master ? "the master" : describeTarget(call), call.options && ` with ${call.options}`,
    user && ` by ${user}`, ", ", when(started), ` · job ${jid}`,
  ];
  const repeats = page.may.run && !call.obstacle && [
    h("a.button", { id: "again", href: page.link("run", { from: jid }) }, "Run again"),
    dry && h("a.button.primary", { id: "real", href: page.link("run", { from: jid, real: true }) }, "Run for real"),
  ];
  return [
    heading(title, about, repeats),
    !inTitle && h("pre.call.arguments", call.args),
    page.may.run && call.obstacle && !call.on_master && h("p.muted", `The console cannot run this job again, because ${call.obstacle}.`),
  ];
}

/**
 * @param {Page} page
 * @param {Report} report
 * @param {Call} call
 */
function drawProgress(page, { job: { tally }, batch }, call) {
  const bar = {
    role: "progressbar", "aria-label": "Minions that have returned", "aria-valuenow": returned(tally), "aria-valuemax": total(tally),
  };
  const stoppable = call.on_master ? tally.waiting > 0 : page.may.run && batch?.state === "running";
  return h(".progress",
    h(".measure", bar, progress(tally)),
    h("p", { role: "status" }, call.on_master ? describeRunner(tally) : describeTally(tally), batch && ` ${describeBatch(batch)}`),
    stoppable && action("", "Stop", () => stop(page, batch ? "batch" : "runner"), { id: "stop" }));
}

/** @param {Tally} tally */
const returned = (tally) => tally.succeeded + tally.failed;

/** @param {Tally} tally */
function describeTally(tally) {
  const waiting = tally.waiting ? `, waiting for ${number(tally.waiting)}` : "";
  return `${number(returned(tally))} of ${count(total(tally), "minion")} returned${waiting}.`;
}

/** @param {Tally} tally */
function describeRunner({ waiting, silent }) {
  if (silent) return "It is lost: its master stopped while it ran. It will not run again by itself.";
  return waiting ? "It is running on the master." : "It has ended.";
}

/** @param {Batch} batch */
function describeBatch({ state, size, wait, failhard, reason = "" }) {
  const plan = `${number(size)} at a time${wait ? `, with a pause of ${wait} s` : ""}${failhard ? ", until one fails" : ""}`;
  return {
    running: `The batch runs ${plan}.`,
    stopping: `${sentence(`The batch is stopping: ${reason}`)} No more minions will start.`,
    stopped: sentence(`The batch has stopped: ${reason}`),
    finished: `The batch ran ${plan}.`,
  }[state];
}

/**
 * @param {Page} page
 * @param {string} noun
 */
async function stop(page, noun) {
  await askFor(`Stop this ${noun}?`, "Stop", ({ kill }) => page.api.post(["jobs", page.id, "stop"], { kill: Boolean(kill) }),
    h("p", "No more minions will start. Those that are at work go on, and their results are kept."),
    checkbox("Also kill the job on those minions", input("kill", { type: "checkbox" }), "This may leave their work half done, and they will show No answer."));
  await page.refresh();
}

/**
 * @param {Page} page
 * @param {Report} report
 */
function drawOutcomes(page, { job: { tally }, total: matching, outcomes }) {
  /** @type {[string, string, number][]} */
  const filters = Object.entries(endings)
    .filter(([name]) => tally[name] > 0 || page.query.show === name)
    .map(([name, [, label]]) => [name, label, tally[name]]);

  // A row is kept while its ending stays, so that it stays open while others arrive.
  const rows = outcomes.map((outcome, i) => {
    const open = outcome.ending !== "waiting" && (matching === 1 || (i === 0 && outcome.ending === "failed"));
    return keep(`${outcome.ending} ${outcome.queued} ${outcome.id}`, () => drawRow(page, outcome, open));
  });
  return card(null, null,
    tabs(page, "show", [["", "All", total(tally)], ...filters]),
    h(".outcomes", rows.length ? rows : empty("None", "No minion of this job is in that state.")),
    pager(page, matching));
}

/**
 * drawRow fetches a result that was too large for the list only when its row is opened.
 * @param {Page} page
 * @param {Outcome} outcome
 * @param {boolean} open
 */
function drawRow(page, outcome, open) {
  const path = ["reports", page.id, outcome.id];
  const whole = page.api.url([...path, "text"]);
  const body = h(".result");

  function ontoggle() {
    if (body.firstChild && !body.querySelector("[role=alert]")) return; // after a failure, opening it again asks again
    const result = outcome.partial ? later(page.api.get(path), (full) => detail(full, whole)) : detail(outcome, whole);
    fill(body, result, outcome.ending === "silent" && h("a", { href: page.link(["minions", outcome.id]) }, "Why does it not answer?"));
  }

  const [tone, label] = endings[outcome.ending];
  return h("details.outcome", { open, ontoggle },
    h("summary", { id: `outcome-${outcome.id}` }, h("strong", outcome.id), h(".gist", gist(outcome)), status(tone, outcome.queued ? "Queued" : label)),
    body);
}
