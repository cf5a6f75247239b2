// One tenant, as the host's operator manages it.

import { client } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, duration, number, stamp } from "../lib/format.js";
import { address } from "../lib/page.js";
import {
  action, ask, askFor, card, copyButton, empty, facts, field, heading, input, notify, status, table,
} from "../lib/widgets.js";
import { amount, drawLimits } from "./usage.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Limit } from "./usage.js" */

/**
 * @typedef {object} Tenant
 * @property {string} name
 * @property {string[]} names
 * @property {boolean} added by command, and not by the configuration
 * @property {boolean} suspended
 * @property {string} [fault]
 * @property {Record<string, number>} usage
 */
/** @typedef {{start: string, minions: number, stored_bytes: number, requests: number, render_seconds: number}} Period */

/** The host's pages name no tenant before the view, since that one may be suspended or removed. */
export const hostLink = (/** @type {string[]} */ ...path) => address(["-", "tenants", ...path]);

/** @param {Page} page */
export default async function tenant(page) {
  const host = client([], page.signal);
  /** @type {[Tenant, Period[]]} */
  const [found, days] = await Promise.all([host.get(["tenants", page.id]), host.get("usage", { name: page.id })]);
  const serving = !found.suspended && !found.fault;
  const report = serving && await host.get(["tenants", found.name, "usage"]);
  const link = h("", { "aria-live": "polite" });
  return [
    heading(found.name, drawStatus(found),
      serving && action("", "New one-time link", () => showLink(link, found.name), { id: "link" }),
      action("", found.suspended ? "Resume" : "Suspend", () => switchService(page, found), { id: "switch" }),
      found.added && action("", "Remove", () => remove(page, found), { id: "remove" })),
    card(null, null, facts([
      ["Names", found.names.join(", ") || "None"],
      ["Defined", found.added ? "By command" : "In the configuration, where its limits are too"],
      ["Minions", `${number(found.usage.minions)} accepted, ${number(found.usage.connected)} connected`],
    ]), link),
    report && drawLimits(report.limits, found.added && ["", (limit) => action("", "Change", () => changeLimit(page, limit),
      { id: `change-${limit.key}`, "aria-label": `Change ${limit.key}` }), ".tight"]),
    card("The last 31 days", h("a", { id: "json", href: host.url("usage", { name: found.name }) }, "As JSON"), drawDays(days)),
  ];
}

/** @param {Tenant} tenant */
export function drawStatus({ suspended, fault }) {
  if (fault) return [status("bad", "Not served"), h("small", fault)];
  return suspended ? status("warn", "Suspended") : status("good", "Serving");
}

/** @param {Period[]} days */
const drawDays = (days) => (days.length === 0 ? empty("Nothing used yet") : table([
  ["Day (UTC)", (day) => day.start.slice(0, 10), ".lead"],
  ["Most minions", (day) => number(day.minions), ".figure"],
  ["Most stored", (day) => bytes(day.stored_bytes), ".figure"],
  ["Requests", (day) => number(day.requests), ".figure"],
  ["Rendering", (day) => duration(day.render_seconds * 1000), ".figure"],
], [...days].reverse()));

/**
 * showLink makes a tenant's one-time link, which ends any earlier one.
 * @param {HTMLElement} place
 * @param {string} name
 */
export async function showLink(place, name) {
  const { url, expires } = await client().post(["tenants", name, "link"]);
  const text = h("pre", new URL(url, location.href).href);
  fill(place, h(".secret.padded",
    h("p", h("strong", `Send this to ${name}.`), ` It adds one administrator, until ${stamp(expires)}, and is shown only once.`),
    text, copyButton(text)));
  place.querySelector("button")?.focus();
}

/** @type {(page: Page, tenant: Tenant) => Promise<void>} */
async function switchService(page, { name, suspended }) {
  const effect = h("p", "Its minions are disconnected, and its users are refused. Its data stays.");
  if (!suspended && !(await ask(`Suspend ${name}?`, "Suspend", effect))) return;
  await client().post(["tenants", name, suspended ? "resume" : "suspend"]);
  notify(suspended ? "Resumed." : "Suspended.");
  page.go(hostLink(name));
}

/** @type {(page: Page, tenant: Tenant) => Promise<void>} */
async function remove(page, { name, usage }) {
  /** @param {Record<string, string>} values */
  async function submit({ confirm }) {
    if (confirm.trim() !== name) throw new Error(`type ${name} to remove it`);
    await client().delete(["tenants", name]);
  }
  const effect = h("p", `This deletes its keys, users, pushed trees, audit log and ${count(usage.minions, "minion")} for good.`);
  if (!(await askFor(`Remove ${name}?`, "Remove", submit, effect, field("The tenant's name", input("confirm", { required: true }))))) return;
  notify("Removed.");
  page.go(hostLink());
}

/** @type {(page: Page, limit: Limit) => Promise<void>} */
async function changeLimit(page, limit) {
  const hint = `It is now ${limit.max ? amount(limit, limit.max) : "unlimited"}. Leave this empty for the default.`;
  const control = field("Limit", input("limit", { placeholder: limit.bytes ? "e.g. 10GiB" : "e.g. 500" }), hint);
  /** @param {Record<string, string>} values */
  const submit = (values) => client().patch(["tenants", page.id, "limits"], { [limit.key]: values.limit });
  if (!(await askFor(`Change ${limit.key}`, "Change", submit, control))) return;
  notify("Changed.");
  page.redraw();
}
