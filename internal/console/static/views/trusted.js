// A minion's trusted grains, as a card of its page.

import { h } from "../lib/dom.js";
import { action, ask, askFor, card, empty, field, input, later, notify, table } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/** @typedef {{key: string, text: string, source?: string}} Grain One without a source has no value. */
/** @typedef {{grains: Grain[], may_edit: boolean}} Sheet */

const refreshInterval = 10_000;

export const grainHint = 'A value is read as on the command line: web is text, 2 is a number, "2" is text, and [web, db] is a list.';

/**
 * @param {Page} page
 * @param {string} id
 */
export function trustedGrains(page, id) {
  const list = page.live(refreshInterval, () => page.api.get(["forms", "trust", id]), (sheet) => drawList(page, id, sheet), h(""));
  return card("Trusted grains", null, later(list, (drawn) => drawn));
}

/**
 * @param {Page} page
 * @param {string} id
 * @param {Sheet} sheet
 */
function drawList(page, id, { grains, may_edit }) {
  if (grains.length === 0) return empty("None", "The tenant's setting ", h("code", "trusted_grains"), " names no grain.");
  /** @param {Grain} grain */
  const buttons = (grain) => h(".actions",
    action("", grain.source ? "Edit" : "Set", () => edit(page, id, grain), { id: `edit-${grain.key}`, "aria-label": `Set ${grain.key}` }),
    grain.source === "operator" && action("", "Unset", () => unset(page, id, grain), { id: `unset-${grain.key}`, "aria-label": `Unset ${grain.key}` }));
  return table([
    ["Grain", (grain) => grain.key, ".lead"],
    ["Value", (grain) => (grain.source ? h("pre.bare", grain.text) : h("span.muted", "No value"))],
    ["Source", (grain) => grain.source, ".muted"],
    may_edit && ["", buttons, ".tight"],
  ], grains);
}

/** @type {(page: Page, id: string, grain: Grain) => Promise<void>} */
async function edit(page, id, { key, text, source }) {
  const overrides = source && source !== "operator" && `It overrides the value from: ${source}. `;
  const saved = await askFor(`Set ${key} on ${id}`, "Save", ({ grain }) => page.api.patch(["forms", "trust", id], { [key]: grain }),
    field(key, input("grain", { class: "mono", value: text, required: true, pattern: ".*\\S.*" }), grainHint),
    h("p", overrides, "Targets, pillar and file rules go by the new value at once."));
  if (!saved) return;
  notify(`Saved ${key}.`);
  await page.refresh();
}

/** @type {(page: Page, id: string, grain: Grain) => Promise<void>} */
async function unset(page, id, { key }) {
  if (!(await ask(`Unset ${key} on ${id}?`, "Unset", h("p", "If the policy, a token or another source gives this grain, that value applies instead.")))) return;
  await page.api.delete(["trust", id], { key });
  notify(`Unset ${key}.`);
  await page.refresh();
}
