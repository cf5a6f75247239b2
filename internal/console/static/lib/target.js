import { h } from "./dom.js";
import { input, select } from "./widgets.js";

const kinds = {
  compound: ["Compound", "web* and G@os:Debian"],
  glob: ["Glob", "web*"],
  list: ["List", "web01,web02"],
  pcre: ["Regex", "web\\d+"],
  grain: ["Grain", "os:Debian"],
  grain_pcre: ["Grain regex", "os:(Debian|Ubuntu)"],
  pillar: ["Pillar", "role:web"],
  pillar_pcre: ["Pillar regex", "role:web.*"],
  ipcidr: ["Subnet", "10.0.0.0/8"],
  nodegroup: ["Group", "webservers"],
};

/** targetInput has the fields tgt and tgt_type. */
export function targetInput({ tgt, tgt_type }, attributes) {
  const kind = Object.hasOwn(kinds, tgt_type) ? tgt_type : "compound";
  const text = input("tgt", { class: "mono", value: tgt, placeholder: kinds[kind][1], "aria-label": "Target", ...attributes });
  const onchange = (event) => (text.placeholder = kinds[event.target.value][1]);
  const options = Object.entries(kinds).map(([value, [label]]) => [value, label]);
  return h(".joined", text, select("tgt_type", options, kind, { onchange, "aria-label": "Kind of target" }));
}
