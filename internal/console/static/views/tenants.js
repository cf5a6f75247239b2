import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, number, sum } from "../lib/format.js";
import { address } from "../lib/page.js";
import { card, empty, form, heading, input, onePage, pager, status, table, tabs } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Column } from "../lib/widgets.js" */

/** @typedef {{name: string, suspended?: boolean, fault?: string, usage: Record<string, number>}} Tenant */

/** @type {[usage: string, label: string][]} */
const orders = [["", "By name"], ["minions", "Most minions"], ["stored_bytes", "Most stored"], ["render_seconds", "Most rendering"]];

/** @type {Column<Tenant>[]} */
const columns = [
  ["Tenant", drawName, ".lead"],
  ["Status", drawStatus],
  figure("Minions", "minions"),
  figure("Connected", "connected"),
  figure("Pending", "pending"),
  figure("Jobs", "jobs"),
  figure("Stored", "stored_bytes", bytes),
  figure("Requests", "requests"),
  figure("Rendering", "render_seconds", (seconds) => duration(seconds * 1000)),
];

/** @param {Page} page */
export default function tenants(page) {
  const host = client([], page.signal);
  return page.live(10000, () => host.get("tenants"), (all) => draw(page, all));
}

/**
 * @param {Page} page
 * @param {Tenant[]} all
 */
function draw(page, all) {
  const { find = "", order } = page.query;
  const found = all.filter((tenant) => tenant.name.includes(find.trim().toLowerCase()));
  if (order) found.sort((a, b) => b.usage[order] - a.usage[order]);
  const fleet = count(sum(all, (tenant) => tenant.usage.minions), "minion");
  return [
    heading("Tenants", `${count(all.length, "tenant")} with ${fleet}. Requests and rendering are since this node started.`),
    form(".toolbar", (values) => page.go(page.vary({ ...values, offset: 0 })),
      input("find", { value: find, placeholder: "Part of a name", "aria-label": "Name" }),
      h("button", { id: "search" }, "Search")),
    card(null, null,
      tabs(page, "order", orders),
      found.length ? table(columns, onePage(page, found)) : empty("No tenants", "Add one with ", h("code", "master tenant add"), "."),
      pager(page, found.length)),
  ];
}

/** @param {Tenant} tenant */
function drawName({ name, suspended, fault }) {
  return suspended || fault ? name : h("a", { href: address([name, "overview"]) }, name);
}

/** @param {Tenant} tenant */
function drawStatus({ suspended, fault }) {
  if (fault) return [status("bad", "Not served"), h("small", fault)];
  return suspended ? status("warn", "Suspended") : status("good", "Serving");
}

/**
 * @param {string} title
 * @param {string} usage
 * @param {(n: number) => string} format
 * @returns {Column<Tenant>}
 */
function figure(title, usage, format = number) {
  return [title, (tenant) => format(tenant.usage[usage]), ".figure"];
}
