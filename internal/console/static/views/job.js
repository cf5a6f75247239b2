import { fill, h } from "../lib/dom.js";
import { count, number, when } from "../lib/format.js";
import { endings, progress, total } from "../lib/outcome.js";
import { detail, gist } from "../lib/result.js";
import { card, empty, heading, later, offsetOf, pager, pageSize, status, tabs } from "../lib/widgets.js";

// The master counts, sorts and pages, so a job for 100,000 minions costs the browser what one for 50 does.
export default async function job(page) {
  const [title, summary, filters, list, pages] = [h(""), h(".progress", { role: "status" }), h(""), h(".outcomes"), h("")];
  let rows = new Map();

  function draw({ job, total: matching, outcomes }) {
    if (!title.firstChild) fill(title, drawHeading(page, job));
    fill(summary, progress(job.tally), h("span", describe(job.tally)));
    fill(filters, tabs(page, "show", [
      ["", "All", total(job.tally)],
      ...Object.entries(endings).map(([name, [, label]]) => (job.tally[name] > 0 || page.query.show === name) && [name, label, job.tally[name]]),
    ]));
    // A row that has not changed is kept, so that it stays open while others arrive.
    rows = new Map(outcomes.map((outcome, i) => {
      const key = `${outcome.ending} ${outcome.id}`;
      const open = outcome.ending !== "waiting" && (matching === 1 || (i === 0 && outcome.ending === "failed"));
      return [key, rows.get(key) ?? drawRow(page, outcome, open)];
    }));
    fill(list, rows.size ? [...rows.values()] : empty("None", "No minion of this job is in that state."));
    fill(pages, pager(page, matching));
    return job.tally.waiting > 0;
  }

  await page.watch(500, () => page.api.get(["reports", page.id], { show: page.query.show, offset: offsetOf(page), limit: pageSize }), draw);
  return [title, summary, card(null, null, filters, list, pages)];
}

function drawHeading(page, { jid, fun, args, tgt, tgt_type, user, started }) {
  const whole = !tgt.endsWith("…");
  return heading([h("span.mono", fun), " ", h("span.mono.muted", args)],
    ["On ", h("code", tgt), user && ` by ${user}`, ", ", when(started), ` · job ${jid}`],
    page.may.run && h("a.button", { href: page.link("run", { tgt: whole && tgt, tgt_type, fun }) }, "Run another"));
}

function describe(tally) {
  const returned = `${number(tally.succeeded + tally.failed)} of ${count(total(tally), "minion")} returned`;
  return tally.waiting ? `${returned}, waiting for ${number(tally.waiting)}…` : returned;
}

/** drawRow fetches a result that was too large for the list only when its row is opened. */
function drawRow(page, outcome, open) {
  const body = h(".result");
  function ontoggle() {
    if (body.firstChild) return;
    fill(body, outcome.partial ? later(page.api.get(["reports", page.id, outcome.id]), detail) : detail(outcome));
  }
  const [tone, label] = endings[outcome.ending];
  return h("details.outcome", { open, ontoggle },
    h("summary", { id: `outcome-${outcome.id}` }, h("strong", outcome.id), h(".gist", gist(outcome)), status(tone, label)), body);
}
