import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { stamp } from "../lib/format.js";
import { badge, card, empty, form, heading, input, pageSize, table, tabs } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/**
 * @typedef {object} AuditRecord
 * @property {string} time
 * @property {boolean} refusal
 * @property {string} actor
 * @property {string} action
 * @property {string} subject
 * @property {string} [detail]
 * @property {{jid: string, args: string}} [job] if it is still stored, and the user may see it
 */

const refreshInterval = 5000;

/** @param {Page} page */
export default async function audit(page) {
  const { actor, action, subject, refusals, until } = page.query;
  const hasTenant = page.session.tenants.length > 0;
  const ofHost = page.may.host && (page.query.of === "host" || !hasTenant);
  const query = { actor: actor?.trim(), action: action?.trim(), subject: subject?.trim(), refusals, until, limit: pageSize + 1 };
  const load = () => (ofHost ? client([], page.signal).get("audit", query) : page.api.get(["fleet", "audit"], query));

  /** @type {(name: string, label: string) => HTMLElement} */
  const filter = (name, label) => input(name, { value: page.query[name], placeholder: label, "aria-label": label });
  const scopes = page.may.host && hasTenant && tabs(page, "of", [["", "This tenant"], ["host", "The host"]], { until: null });
  const about = ofHost ? "What operators did outside any tenant: logins, operators and tenants." : "What users and minions did, and what they were refused.";
  return [
    heading("Audit log", about, scopes),
    form(".toolbar", (filters) => page.go(page.vary({ ...filters, until: null })),
      filter("action", "Action, such as key or job.run"), filter("actor", "Actor"), filter("subject", "Subject"),
      h("button", { id: "search" }, "Filter")),
    await page.live(refreshInterval, load, (records) => drawList(page, records)),
  ];
}

/**
 * @param {Page} page
 * @param {AuditRecord[]} records one more than a page, if there are older ones
 */
function drawList(page, records) {
  const { until } = page.query;
  const shown = records.slice(0, pageSize);
  const more = records.length > pageSize;
  return card(null, null,
    tabs(page, "refusals", [["", "Everything"], ["true", "Refusals"]], { until: null }),
    shown.length === 0 ? empty("No records", "An actor or a subject must be given in full.") : table([
      ["Time", ({ time }) => h("time", { datetime: time, title: stamp(time) }, drawTime(new Date(time))), ".muted"],
      ["Action", ({ action, refusal }) => [h("span.mono", action), refusal && badge("bad", "refused")], ".lead.whole"],
      ["Actor", ({ actor }) => actor],
      ["Subject", ({ subject, job }) => (job && page.may.jobs ? h("a", { href: page.link(["jobs", job.jid]) }, subject) : subject), ".mono.subject"],
      ["Detail", drawDetail, ".muted.wide"],
    ], shown, ({ time, action, subject }) => `${time} ${action} ${subject}`),
    (until || more) && h("nav.pager", { "aria-label": "Pages" },
      h("a.button", { id: "newest", href: Boolean(until) && page.vary({ until: null }) }, "Newest"),
      h("a.button", { id: "older", href: more && page.vary({ until: shown[pageSize - 1].time }) }, "Older")));
}

/** @param {Date} time */
const drawTime = (time) => [time.toLocaleTimeString([], { hourCycle: "h23" }), h("small", time.toLocaleDateString([], { dateStyle: "medium" }))];

/** @param {AuditRecord} record */
function drawDetail({ action, detail, job }) {
  if (job && detail) return h("", detail, job.args && h("", h("code", job.args)));
  if (action === "job.run") return h("", detail, h("small", "Its arguments are not shown: the job has expired, or your rights do not include it."));
  return detail;
}
