import { refused } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { targetInput } from "../lib/target.js";
import { badge, card, empty, form, heading, loadPage, offsetOf, pager, pageSize, problem, status, table, tabs } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/** @typedef {{id: string, connected: boolean, false_claims: boolean, address?: string, system?: string, version?: string}} Minion */
/** @typedef {{matched: number, connected: number, false_claims: number, total: number, minions: Minion[]}} MinionPage */

const refreshInterval = 5000;

const wildcard = /[*?[]/;

/** The search that this tab made last. Turning its pages reuses its matches, which may have taken seconds to find. */
let lastSearch = "";

/** @param {Page} page */
export default async function minions(page) {
  const { tgt = "", tgt_type = "text", show } = page.query;
  const target = tgt_type === "text" ? { tgt: compoundOf(tgt), tgt_type: "compound" } : { tgt, tgt_type };
  const search = page.link("minions", target);
  let again = offsetOf(page) > 0 && search === lastSearch;
  lastSearch = search;

  /** @returns {Promise<MinionPage>} */
  async function load() {
    const found = await loadPage(page, (offset) => page.api.get("minions", { ...target, show, offset, limit: pageSize, again }));
    again = false;
    return found;
  }

  const list = await page.live(refreshInterval, load, (found) => drawList(page, found))
    .catch((error) => (refused(error, 400) ? problem(error) : Promise.reject(error)));
  return [
    heading("Minions", null, page.may.run && target.tgt && h("a.button", { id: "run-here", href: page.link("run", target) }, "Run on these")),
    form(".toolbar", (asked) => page.go(page.vary({ ...asked, offset: 0 })),
      targetInput({ tgt, tgt_type }, { "aria-label": "Search" }, { text: ["Text", "web, or rack:r07"] }),
      h("button", { id: "search" }, "Search")),
    list,
  ];
}

/**
 * compoundOf returns the compound target that plain text stands for. A minion must match every word, in one of the parts
 * between commas, and no word after "not". Text that is a compound target already stays as it is.
 * @param {string} text
 */
function compoundOf(text) {
  const hasOperator = /(^|\s)(and|or|not)\s/.test(text);
  if (/(^|\s)[A-Z]@/.test(text) || (hasOperator && wildcard.test(text))) return text.trim();
  const parts = text.replace(/(\S):\s+/g, "$1:").replace(/\sand\s/g, " ").split(/,|\sor\s/);
  return parts.map((part) => part.match(/(not\s+)?\S+/g)?.map(conditionOf).join(" and ")).filter(Boolean).join(" or ");
}

/** @param {string} words one word, or "not" and one word */
function conditionOf(words) {
  const [first, negated] = words.split(/\s+/);
  return negated ? `not ${termOf(negated)}` : termOf(first);
}

/**
 * termOf matches a part of an id in any letter case or, for a word such as rack:r07, also a grain. A glob matches a whole id.
 * @param {string} word
 */
function termOf(word) {
  const isGlob = wildcard.test(word);
  const inID = isGlob ? word : `E@(?i).*${word.replace(/[\\.^$+(){}|\]]/g, "\\$&")}`;
  if (!/^[^:]+:./.test(word)) return inID;
  return isGlob ? `G@${word}` : `( G@${word} or ${inID} )`;
}

/** @param {{connected: boolean}} minion */
export const presence = (minion) => (minion.connected ? status("good", "Connected") : status("bad", "Lost"));

/**
 * @param {Page} page
 * @param {MinionPage} found
 */
function drawList(page, { matched, connected, false_claims, total, minions }) {
  /** @param {Minion} minion */
  const name = (minion) => [
    h("a", { href: page.link(["minions", minion.id]) }, minion.id), minion.false_claims && badge("warn", "false claims"),
  ];
  return card(null, null,
    tabs(page, "show", [
      ["", "All", matched], ["connected", "Connected", connected], ["lost", "Lost", matched - connected],
      page.may.claims && ["false", "False claims", false_claims],
    ]),
    minions.length === 0 ? nothing(page, matched) : table([
      ["Minion", name, ".lead"],
      ["Status", presence],
      ["Address", (minion) => minion.address, ".mono"],
      ["System", (minion) => minion.system],
      ["Version", (minion) => minion.version],
    ], minions, (minion) => minion.id),
    pager(page, total));
}

/**
 * @param {Page} page
 * @param {number} matched on all the tabs
 */
function nothing({ query: { tgt, tgt_type = "text" } }, matched) {
  if (matched > 0) return empty("None", "No minion is in this state.");
  if (!tgt) return empty("No minions yet", "A minion appears here once its key is accepted, or it joins with a token.");
  return empty("No minion matches", tgt_type === "text"
    ? "Each word must be a part of the id, or a grain with its whole value, such as rack:r07."
    : "A target must match a whole id or value: try web* rather than web.");
}
