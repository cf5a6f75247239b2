// The Run form. Its address may fill in tgt, tgt_type, fun and args. ?from=JID fills in that job instead, and &real=true the
// real run of that dry run.

import { NoReply } from "../lib/api.js";
import { asksForTest, hasDryRun, isDryRun, splitWords, withDryRun } from "../lib/call.js";
import { fill, h } from "../lib/dom.js";
import { count, explain, number } from "../lib/format.js";
import { describeTarget, targetInput } from "../lib/target.js";
import { ask, card, checkbox, empty, facts, field, form, heading, input, notify, status, textarea, valuesOf } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Report } from "./job.js" */

/** @typedef {Record<string, string>} Values The form's: tgt, tgt_type, fun, args, batch, batch_wait and failhard. */
/**
 * @typedef {object} Preview
 * @property {number} matched
 * @property {number} connected
 * @property {{id: string, connected: boolean}[]} minions the first few
 * @property {number} left_out
 * @property {{id: string, reason: string}[]} reasons the first few
 * @property {number} untried how many of the matches have not returned from the dry run
 */

const suggestions = ["test.ping", "state.apply", "cmd.run", "grains.items", "pkg.upgrade", "service.restart", "saltutil.refresh_pillar"];
const manyMinions = 10; // a job for more than this is confirmed first
const typingPause = 250;

/** @param {Page} page */
export default async function run(page) {
  const given = page.draft ?? (await valuesFromAddress(page));
  const matches = h("", { "aria-live": "polite" });
  const preview = previewer(page, matches);
  const doubt = h(".doubt");

  // The master starts one job for each request id, so Run may be pressed again when a reply is lost. An edit makes a new job.
  let request = given.request ?? newRequestID();

  /** @param {Values} values */
  async function submit(values) {
    fill(doubt);
    const words = splitWords(values.args);
    if (!(await confirm(page, values))) return;
    page.saveDraft({ ...values, request });
    try {
      const jid = await start(page, values, words, request);
      page.saveDraft(values);
      if (page.signal.aborted) notify(`The job ${jid} has started.`);
      page.go(page.link(["jobs", jid]));
    } catch (error) {
      if (!(error instanceof NoReply) || page.signal.aborted) throw error;
      fill(doubt, drawDoubt(page));
    }
  }

  const target = targetInput(given, { required: true, "data-focus": !given.tgt });
  const call = callFields(given);
  const job = form(".stack.padded", submit,
    field("Target", target), call.fields, batchFields(given), h(".actions", call.button), doubt);

  job.addEventListener("input", () => {
    request = newRequestID();
    page.saveDraft(valuesOf(job));
  });
  target.addEventListener("input", () => preview(valuesOf(job), typingPause));
  preview(valuesOf(job), 0);
  return [heading("Run a job", drawOrigin(page)), h(".pair", card(null, null, job), card("Who matches", null, matches))];
}

const newRequestID = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/**
 * @param {Page} page
 * @returns {Promise<Values>}
 */
async function valuesFromAddress(page) {
  const { from, real, tgt, tgt_type, fun, args } = page.query;
  if (!from) return { tgt, tgt_type, fun, args };
  /** @type {Required<Report>} */
  const { call, batch } = await page.api.get(["reports", from], { call: true, limit: 1 });
  if (call.obstacle) throw new Error(`the form cannot repeat the job ${from}, because ${call.obstacle}`);
  return {
    tgt: call.tgt,
    tgt_type: call.tgt_type,
    fun: call.fun,
    args: real ? withDryRun(call.args, false) : call.args,
    batch: batch?.asked ?? "",
    batch_wait: batch?.wait ? String(batch.wait) : "",
    failhard: batch?.failhard ? "on" : "",
  };
}

/** @param {Page} page */
function drawOrigin(page) {
  const { from, real } = page.query;
  if (!from) return null;
  const link = h("a", { href: page.link(["jobs", from]) }, from);
  return real ? ["Filled in from the dry run ", link, ", without test=True."] : ["Filled in from the job ", link, "."];
}

// The fields

/**
 * callFields has the function, its arguments, and the switch and the button that follow them. The switch only edits the
 * arguments, so the job is always what they say.
 * @param {Values} given
 */
function callFields(given) {
  const fun = input("fun", {
    class: "mono", required: true, list: "functions", placeholder: "e.g. test.ping", value: given.fun, "data-focus": Boolean(given.tgt),
  });
  const args = textarea("args", given.args, { class: "mono growing", rows: 1, placeholder: "None", onkeydown: submitOnEnter });
  const dry = h("input", { id: "dry", type: "checkbox", role: "switch" });
  const warning = h(".doubt", { "aria-live": "polite" });
  const button = h("button.primary", { id: "start" });

  function follow() {
    dry.disabled = !hasDryRun(fun.value);
    dry.checked = isDryRun({ fun: fun.value, args: args.value });
    const inVain = dry.disabled && fun.value && asksForTest(args.value);
    fill(warning, inVain && h("p.callout.warn", `${fun.value} may ignore test=True, and change the minions.`));
    fill(button, dry.checked ? "Start dry run" : "Run job");
    fitToText(args);
  }

  dry.addEventListener("input", () => {
    args.value = withDryRun(args.value, dry.checked);
    follow();
  });
  fun.addEventListener("input", follow);
  args.addEventListener("input", follow);
  new ResizeObserver(() => requestAnimationFrame(() => fitToText(args))).observe(args);
  follow();

  const fields = [
    field("Function", fun),
    h("datalist", { id: "functions" }, suggestions.map((value) => h("option", { value }))),
    field("Arguments", args, "As after the salt command: quotes, key=value and YAML. Shift+Enter starts a new line."),
    checkbox("Dry run", dry, "For state.apply and its like: adds test=True, to show what would change."),
    warning,
  ];
  return { fields, button };
}

/**
 * fitToText keeps every line in sight. Not every browser has field-sizing, which does the same in CSS.
 * @param {HTMLTextAreaElement} box
 */
function fitToText(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
}

/** @param {KeyboardEvent & {currentTarget: HTMLTextAreaElement}} event */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

/** @param {Values} given */
function batchFields(given) {
  const size = input("batch", {
    value: given.batch, placeholder: "All", pattern: "[1-9]\\d*|\\d+(\\.\\d+)?%", title: "A number such as 10, or a share such as 25%",
  });
  const wait = input("batch_wait", { type: "number", min: 0, step: "any", value: given.batch_wait, placeholder: "None" });
  const failhard = input("failhard", { type: "checkbox", checked: Boolean(given.failhard) });

  function follow() {
    wait.disabled = failhard.disabled = !size.value;
  }

  size.addEventListener("input", follow);
  follow();
  return h("fieldset.stack",
    h("legend", "In batches"),
    h(".fields", field("Minions at a time", size, "Such as 10 or 25%."), field("Pause, in seconds", wait, "After each minion.")),
    checkbox("Stop at the first failure", failhard));
}

// Who matches

/**
 * @param {Page} page
 * @param {Values} values
 * @param {AbortSignal} [signal]
 * @returns {Promise<Preview>}
 */
function loadPreview(page, { tgt, tgt_type }, signal) {
  return page.api.query("previews", { tgt, tgt_type, dry_run: page.query.real && page.query.from }, signal);
}

/**
 * previewer returns a function that shows who matches after a pause. Each call ends the lookup before it, which in a large
 * fleet may take the master seconds.
 * @param {Page} page
 * @param {HTMLElement} place
 * @returns {(values: Values, pause: number) => Promise<void>}
 */
function previewer(page, place) {
  let lookup = new AbortController();
  return async (values, pause) => {
    lookup.abort();
    lookup = new AbortController();
    const signal = AbortSignal.any([lookup.signal, page.signal]);
    await new Promise((resolve) => setTimeout(resolve, pause));
    let drawn = empty("No target yet", "The minions that match appear here as you type.");
    try {
      if (values.tgt.trim()) drawn = drawMatches(await loadPreview(page, values, signal), values);
    } catch (error) {
      drawn = error instanceof NoReply ? empty("Not known", explain(error)) : empty("Not a target yet", explain(error), listHint(values));
    }
    if (!signal.aborted) fill(place, drawn);
  };
}

/** @param {Values} values */
const listHint = ({ tgt, tgt_type }) => tgt.includes(",") && tgt_type !== "list" && " For ids with commas between them, choose List.";

/**
 * @param {Preview} preview
 * @param {Values} values
 */
function drawMatches(preview, values) {
  const { matched, minions } = preview;
  if (!matched && !preview.left_out) {
    return empty("No minion matches", listHint(values) || "A target must match a whole id or value: try web* rather than web.");
  }
  const chips = minions.map(({ id, connected }) => h("li", connected ? status("good", id) : status("bad", `${id} (lost)`)));
  return h(".padded.stack",
    h("p", describeMatches(preview)),
    drawWarnings(preview),
    h("ul.chips", chips, matched > minions.length && h("li.muted", `and ${number(matched - minions.length)} more`)));
}

/** @param {Preview} preview */
function describeMatches({ matched, connected }) {
  return h("span", h("strong", count(matched, "minion")), matched > connected && `, of which ${number(matched - connected)} not connected`);
}

/** @param {Preview} preview */
function drawWarnings({ left_out, reasons, untried }) {
  const lines = reasons.map(({ id, reason }) => `${id} is left out: ${reason}.`);
  if (left_out > reasons.length) lines.push(`${number(left_out - reasons.length)} more are left out.`);
  if (untried) lines.push(`The dry run has no result from ${number(untried)} of these minions.`);
  return lines.length > 0 && h("p.callout.warn", lines.join("\n"));
}

// Starting the job

/**
 * confirm looks at the target afresh, and asks before a job that is large, or that reaches others than the user may think.
 * @param {Page} page
 * @param {Values} values
 */
async function confirm(page, values) {
  const preview = await loadPreview(page, values);
  const warnings = drawWarnings(preview);
  if (preview.matched === 0 || (preview.matched <= manyMinions && !warnings)) return true;
  const verb = isDryRun({ fun: values.fun, args: values.args }) ? "Dry-run" : "Run";
  return ask(`${verb} this on ${count(preview.matched, "minion")} of ${page.tenant}?`, verb,
    h("pre.call", `${values.fun} ${values.args}`),
    facts([
      ["Tenant", page.tenant],
      ["Target", describeTarget(values)],
      ["Matches", describeMatches(preview)],
      ["At a time", values.batch || "All"],
    ]),
    warnings);
}

/**
 * @param {Page} page
 * @param {Values} values
 * @param {string[]} words
 * @param {string} request
 * @returns {Promise<string>} the job's id
 */
async function start(page, { tgt, tgt_type, fun, batch, batch_wait, failhard }, words, request) {
  const job = { tgt, tgt_type, fun: fun.trim(), words, batch, batch_wait, failhard: Boolean(failhard), request };
  const { jid } = await page.api.post("reports", job);
  return jid;
}

/** @param {Page} page */
const drawDoubt = (page) => h("p.callout.warn", { role: "alert" },
  "No reply came from the master, so the job may have started. Look in ",
  h("a", { href: page.link("jobs") }, "Jobs"),
  " before you run it again.");
