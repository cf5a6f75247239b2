import { client } from "../lib/api.js";
import { h, keep } from "../lib/dom.js";
import { bytes, count, duration, number, sum } from "../lib/format.js";
import { address } from "../lib/page.js";
import { action, askFor, card, empty, field, form, heading, input, onePage, pager, table, tabs } from "../lib/widgets.js";
import { drawStatus, hostLink, showLink } from "./tenant.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Column } from "../lib/widgets.js" */
/** @import { Tenant } from "./tenant.js" */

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
  ["", ({ name }) => h("a.button", { id: `manage-${name}`, href: hostLink(name), "aria-label": `Manage ${name}` }, "Manage"), ".tight"],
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
  const found = all.filter((tenant) => tenant.name.toLowerCase().includes(find.trim().toLowerCase()));
  if (order) found.sort((a, b) => b.usage[order] - a.usage[order]);
  const fleet = count(sum(all, (tenant) => tenant.usage.minions), "minion");
  return [
    heading("Tenants", `${count(all.length, "tenant")} with ${fleet}. Requests and rendering are since this node started.`,
      action(".primary", "Add a tenant", () => add(page), { id: "add" })),
    keep("link", () => h(".card.new-link", { id: "new-link", "aria-live": "polite" })),
    form(".toolbar", (values) => page.go(page.vary({ ...values, offset: 0 })),
      input("find", { value: find, placeholder: "Part of a name", "aria-label": "Name" }),
      h("button", { id: "search" }, "Search")),
    card(null, null,
      tabs(page, "order", orders),
      found.length ? table(columns, onePage(page, found)) : empty("No tenants"),
      pager(page, found.length)),
  ];
}

/** @param {Tenant} tenant */
function drawName({ name, suspended, fault }) {
  return suspended || fault ? name : h("a", { href: address([name, "overview"]) }, name);
}

/**
 * add adds a tenant that serves itself, and shows the link for its first administrator.
 * @param {Page} page
 */
async function add(page) {
  let name = "";
  /** @param {Record<string, string>} values */
  async function submit(values) {
    name = values.name.trim();
    await client().post("tenants", { name, settings: "self_service = true\n" });
  }
  const control = field("Name", input("name", { required: true }), "It pushes its own trees, and has no folder on this host.");
  if (!(await askFor("Add a tenant", "Add", submit, control))) return;
  await page.refresh();
  const place = document.getElementById("new-link");
  if (place) await showLink(place, name);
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
