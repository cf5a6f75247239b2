import { h } from "./dom.js";
import { input, select } from "./widgets.js";

/** @import { Attributes } from "./dom.js" */

/** @type {Record<string, [label: string, example: string]>} */
const kinds = {
  compound: ["Compound", "web* and G@os:Debian"],
  glob: ["Glob", "web*"],
  list: ["List", "web01, web02"],
  pcre: ["Regex", "web\\d+"],
  grain: ["Grain", "os:Debian"],
  grain_pcre: ["Grain regex", "os:(Debian|Ubuntu)"],
  pillar: ["Pillar", "role:web"],
  pillar_pcre: ["Pillar regex", "role:web.*"],
  ipcidr: ["Subnet", "10.0.0.0/8"],
  nodegroup: ["Group", "webservers"],
  pillar_exact: ["Exact pillar", "role:web"],
  compound_pillar_exact: ["Exact compound", "web* and I@role:web"],
};

/** These kinds are offered only to a target that already has them. */
const rareKinds = ["pillar_exact", "compound_pillar_exact"];

/**
 * describeTarget gives a target whole, with its kind.
 * @param {{tgt?: string, tgt_type?: string}} target
 */
export function describeTarget({ tgt = "", tgt_type = "" }) {
  const kind = Object.hasOwn(kinds, tgt_type) ? kinds[tgt_type][0].toLowerCase() : tgt_type;
  return h("span", h(tgt.length > 200 ? "code.long" : "code", tgt), kind && ` (${kind})`);
}

/**
 * targetInput has the fields tgt and tgt_type.
 * @param {{tgt?: string, tgt_type?: string}} target
 * @param {Attributes} [attributes] of the field tgt
 * @param {typeof kinds} [more] kinds to offer first
 */
export function targetInput({ tgt, tgt_type = "" }, attributes, more) {
  const offered = { ...more, ...kinds };
  /** @param {string} kind */
  const example = (kind) => `e.g. ${offered[kind][1]}`;
  const kind = Object.hasOwn(offered, tgt_type) ? tgt_type : "compound";
  const text = input("tgt", { class: "mono", value: tgt, placeholder: example(kind), "aria-label": "Target", ...attributes });
  const names = Object.keys(offered).filter((name) => name === kind || !rareKinds.includes(name));
  const choice = select("tgt_type", names.map((name) => [name, offered[name][0]]), kind, { "aria-label": "Kind of target" });
  choice.addEventListener("change", () => (text.placeholder = example(choice.value)));
  return h(".joined", text, choice);
}
