import { h } from "../lib/dom.js";
import { targetInput } from "../lib/target.js";
import { badge, card, empty, form, heading, offsetOf, pager, pageSize, problem, status, table, tabs } from "../lib/widgets.js";

export default async function minions(page) {
  const { tgt, tgt_type = "compound", show } = page.query;
  const offset = offsetOf(page);
  const found = await page.api.get("minions", { tgt, tgt_type, show, offset, limit: pageSize, again: Boolean(offset || show) })
    .then((answer) => drawList(page, answer), (error) => (error.status === 400 ? problem(error) : Promise.reject(error)));
  return [
    heading("Minions", null, page.may.run && tgt && h("a.button", { href: page.link("run", { tgt, tgt_type }) }, "Run on this target")),
    form(".toolbar", (target) => page.go(page.vary({ ...target, offset: 0 })), targetInput(page.query), h("button", { id: "search" }, "Search")),
    found,
  ];
}

export const presence = (minion) => (minion.connected ? status("good", "Connected") : status("bad", "Lost"));

function drawList(page, { matched, connected, false_claims, total, minions }) {
  const name = (minion) => [
    h("a", { href: page.link(["minions", minion.id]) }, minion.id), minion.false_claims && badge("warn", "false claims"),
  ];
  const columns = [
    ["Minion", name, ".lead"],
    ["Status", presence],
    ["Address", (minion) => minion.address, ".mono"],
    ["System", (minion) => minion.system],
    ["Version", (minion) => minion.version],
  ];
  return card(null, null,
    tabs(page, "show", [
      ["", "All", matched], ["connected", "Connected", connected], ["lost", "Lost", matched - connected],
      page.may.claims && ["false", "False claims", false_claims],
    ]),
    minions.length ? table(columns, minions) : nothing(page), pager(page, total));
}

function nothing({ query }) {
  if (query.tgt) return empty("No minion matches", "A target must match a whole id or value: try web* rather than web.");
  if (query.show || query.offset) return empty("None", "No minion is in this state.");
  return empty("No minions yet", "A minion appears here once its key is accepted, or it joins with a token.");
}
