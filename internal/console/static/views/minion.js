import { fill, h } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import { action, badge, card, empty, facts, fingerprint, form, heading, input, later, status, table } from "../lib/widgets.js";
import { presence } from "./minions.js";
import { trustedGrains } from "./trusted.js";

export default async function minion(page) {
  const m = await page.api.get(["minions", page.id]);
  const runHere = page.link("run", { tgt: m.id.replace(/[*?[]/g, "[$&]"), tgt_type: "glob" });
  return [
    heading(m.id, presence(m), m.may_run && h("a.button.primary", { href: runHere }, "Run a job")),
    m.false?.length > 0 && drawFalseClaims(m),
    h(".pair",
      h(".stack", drawIdentity(m), m.trusted && trustedGrains(page, m.id), m.may_explain && drawExplain(page), m.may_pillar && drawPillar(page)),
      m.claimed && drawClaimed(m.claimed)),
  ];
}

const text = (grain) => h("pre.bare", grain.text);
const pairs = (entries) => facts(entries.map((entry) => [entry.key, text(entry)]));
const place = (rule) => rule && (rule.line ? `${rule.file}:${rule.line}` : rule.file);

const drawIdentity = (m) => card("Identity", null, facts([
  m.address && ["Address", h("span.mono", m.address)],
  m.system && ["System", m.system],
  m.version && ["Version", m.version],
  ["Accepted", when(m.accepted)],
  ["Fingerprint", fingerprint(m.fingerprint)],
]));

const drawFalseClaims = (m) => card(status("warn", "False claims"), "The master ignores these, for targets, pillar and files alike.", table([
  ["Grain", (grain) => grain.key, ".lead"],
  ["The minion claims", text],
  ["The master trusts", ({ key }) => text(m.trusted.find((grain) => grain.key === key) ?? { text: "(no value)" })],
], m.false));

function drawClaimed(grains) {
  const list = h("");
  function narrow(word) {
    const found = grains.filter(({ key, text }) => `${key} ${text}`.toLowerCase().includes(word.toLowerCase()));
    return fill(list, found.length ? pairs(found) : empty("None", word ? "No grain has that in it." : "The minion has claimed no grains yet."));
  }
  const filter = input("filter", { type: "search", placeholder: "Filter", "aria-label": "Filter grains", oninput: () => narrow(filter.value) });
  return card("Claimed grains", filter, narrow(""));
}

function drawExplain(page) {
  const answer = h("", { "aria-live": "polite" });
  async function tryFile({ file }) {
    fill(answer);
    const { served, summary } = await page.api.get(["explain", page.id], { file });
    fill(answer, h("p.padded", badge(served ? "good" : "bad", served ? "served" : "not served"), " ", summary));
  }
  return card("Explain", "What it gets, and why",
    later(page.api.get(["explain", page.id]), drawExplanation),
    form(".toolbar.padded", tryFile,
      input("file", { class: "mono", required: true, placeholder: "salt://path/to/file", "aria-label": "File" }), h("button", "May it read this?")),
    answer);
}

function drawExplanation(why) {
  const list = (items, draw) => (items?.length ? items.map((item) => h("", draw(item))) : h("span.muted", "None"));
  const because = (...words) => h("small", words.filter(Boolean).join(" · "));
  const entry = ({ sls, env, target, place, untrusted_grains: claimed }) => [
    h("span.mono", sls?.join(", ")), claimed && badge("warn", `rests on ${count(claimed.length, "claim")}: ${claimed.join(", ")}`),
    because(target, env, place),
  ];
  const top = (entries, errors) => (errors ? errors.map((error) => h("p.callout.bad", error)) : list(entries, entry));
  return facts([
    ["Groups", list(why.groups, (group) => [group.name, because(group.target, place(group.rule))])],
    ["States", top(why.state_top, why.state_errors)],
    ["Pillar", top(why.pillar_top, why.pillar_errors)],
    ["Pillar from", list(why.pillar_envs, (env) => [status(env.allowed ? "good" : "bad", env.env), because(env.reason, place(env.rule))])],
    ["Files from", list(why.file_envs, (env) => env)],
  ]);
}

/** drawPillar asks for the secrets only when the user does, since a screen may be shared. */
function drawPillar(page) {
  const values = h("");
  async function reveal() {
    const entries = await page.api.get(["minions", page.id, "pillar"]);
    fill(values, entries.length ? pairs(entries) : empty("Empty", "No pillar file applies to this minion."));
  }
  return card("Pillar", action("", "Show values", reveal, { id: "reveal" }), values);
}
