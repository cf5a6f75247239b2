import { h } from "../lib/dom.js";
import { stamp } from "../lib/format.js";
import { badge, card, empty, form, heading, input, pageSize, table, tabs } from "../lib/widgets.js";

export default async function audit(page) {
  const { actor, action, subject, refusals, until } = page.query;
  const records = await page.api.get("audit", { actor, action, subject, refusals, until, limit: pageSize + 1 });
  const shown = records.slice(0, pageSize);
  const filter = (name, label) => input(name, { value: page.query[name], placeholder: label, "aria-label": label });
  const columns = [
    ["Time", (record) => h("time", { datetime: record.time }, stamp(record.time)), ".muted"],
    ["Action", (record) => [h("span.mono", record.action), record.refusal && badge("bad", "refused")], ".lead.whole"],
    ["Actor", (record) => record.actor],
    ["Subject", (record) => record.subject, ".mono.subject"],
    ["Detail", (record) => record.detail, ".muted.wide"],
  ];
  return [
    heading("Audit log", "What users and minions did, and what they were refused."),
    form(".toolbar", (filters) => page.go(page.vary({ ...filters, until: null })),
      filter("action", "Action, such as key or job.run"), filter("actor", "Actor"), filter("subject", "Subject"), h("button", { id: "search" }, "Filter")),
    card(null, null,
      tabs(page, "refusals", [["", "Everything"], ["true", "Refusals"]]),
      shown.length ? table(columns, shown) : empty("No records", "An actor or a subject must be given in full."),
      (until || records.length > pageSize) && h("nav.pager", { "aria-label": "Pages" },
        h("a.button", { id: "newest", href: until && page.vary({ until: null }) }, "Newest"),
        h("a.button", { id: "older", href: records.length > pageSize && page.vary({ until: shown.at(-1).time }) }, "Older"))),
  ];
}
