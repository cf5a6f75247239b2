import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, number, sum } from "../lib/format.js";
import { address } from "../lib/page.js";
import { card, empty, form, heading, input, onePage, pager, status, table, tabs } from "../lib/widgets.js";

const orders = [["", "By name"], ["minions", "Most minions"], ["stored_bytes", "Most stored"], ["render_seconds", "Most rendering"]];

export default async function tenants(page) {
  const all = await client([], page.signal).get("tenants");
  const { find = "", order } = page.query;
  const found = all.filter((tenant) => tenant.name.includes(find.trim().toLowerCase()));
  if (order) found.sort((a, b) => b.usage[order] - a.usage[order]);
  const figure = (title, name, format = number) => [title, (tenant) => format(tenant.usage[name]), ".figure"];
  const columns = [
    ["Tenant", ({ name, suspended, fault }) => (suspended || fault ? name : h("a", { href: address([name, "overview"]) }, name)), ".lead"],
    ["Status", standing],
    figure("Minions", "minions"), figure("Connected", "connected"), figure("Pending", "pending"), figure("Jobs", "jobs"),
    figure("Stored", "stored_bytes", bytes), figure("Requests", "requests"),
    figure("Rendering", "render_seconds", (seconds) => duration(seconds * 1000)),
  ];
  const fleet = count(sum(all, (tenant) => tenant.usage.minions), "minion");
  return [
    heading("Tenants", `${count(all.length, "tenant")} with ${fleet}. Requests and rendering are since this node started.`),
    form(".toolbar", (values) => page.go(page.vary({ ...values, offset: 0 })),
      input("find", { value: find, placeholder: "Part of a name", "aria-label": "Name" }), h("button", { id: "search" }, "Search")),
    card(null, null, tabs(page, "order", orders),
      found.length ? table(columns, onePage(page, found)) : empty("No tenants", "Add one with ", h("code", "master tenant add"), "."),
      pager(page, found.length)),
  ];
}

function standing({ suspended, fault }) {
  if (fault) return [status("bad", "Not served"), h("small", fault)];
  return suspended ? status("warn", "Suspended") : status("good", "Serving");
}
