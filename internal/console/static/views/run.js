import { client } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, sentence } from "../lib/format.js";
import { targetInput } from "../lib/target.js";
import { ask, card, empty, field, form, heading, input, status } from "../lib/widgets.js";

const suggestions = ["test.ping", "state.apply", "cmd.run", "grains.items", "pkg.upgrade", "service.restart", "saltutil.refresh_pillar"];
const previewed = 40;
const manyMinions = 10; // a job for more than this is confirmed first
const typingPause = 250;

export default function run(page) {
  const preview = h("", { "aria-live": "polite" });
  let lookup = new AbortController();

  // Each keystroke ends the lookup before it, which in a large fleet may take the master seconds.
  async function refresh(pause) {
    lookup.abort();
    lookup = new AbortController();
    const signal = AbortSignal.any([lookup.signal, page.signal]);
    await new Promise((resolve) => setTimeout(resolve, pause));
    const { tgt, tgt_type } = Object.fromEntries(new FormData(job));
    const drawn = tgt.trim()
      ? await client(["tenants", page.tenant], signal).get("minions", { tgt, tgt_type, limit: previewed })
        .then(drawMatches, (error) => empty("Not a target yet", sentence(error.message)))
      : empty("No target yet", "The minions that match appear here as you type.");
    if (!signal.aborted) fill(preview, drawn);
  }

  async function submit({ tgt, tgt_type, fun, args }) {
    const words = splitWords(args);
    const { matched } = await page.api.get("minions", { tgt, tgt_type, limit: 1, again: true });
    const command = h("pre", `${fun} ${args}`);
    if (matched > manyMinions && !(await ask(`Run this on ${count(matched, "minion")}?`, "Run", command))) return;
    const { jid } = await page.api.post("reports", { tgt, tgt_type, fun: fun.trim(), words });
    page.go(page.link(["jobs", jid]));
  }

  const target = targetInput(page.query, { required: true, "data-focus": !page.query.tgt });
  target.addEventListener("input", () => refresh(typingPause));
  const job = form(".stack.padded", submit,
    field("Target", target),
    field("Function", input("fun", {
      class: "mono", required: true, list: "functions", placeholder: "test.ping", value: page.query.fun, "data-focus": Boolean(page.query.tgt),
    })),
    h("datalist", { id: "functions" }, suggestions.map((value) => h("option", { value }))),
    field("Arguments", input("args", { class: "mono", placeholder: "nginx test=True" }), "As after the salt command: quotes, key=value and YAML."),
    h(".actions", h("button.primary", { id: "start" }, "Run job")));
  refresh(0);
  return [heading("Run a job"), h(".pair", card(null, null, job), card("Who matches", null, preview))];
}

function drawMatches({ matched, connected, minions }) {
  if (!matched) return empty("No minion matches", "A target must match a whole id or value: try web* rather than web.");
  return h(".padded.stack",
    h("p", h("strong", count(matched, "minion")), matched > connected && `, of which ${number(matched - connected)} not connected`),
    h("ul.chips", minions.map((minion) => h("li", status(minion.connected ? "good" : "bad", [minion.id, !minion.connected && " (lost)"]))),
      matched > minions.length && h("li.muted", `and ${number(matched - minions.length)} more`)));
}

/** splitWords cuts a line as a POSIX shell does, and expands nothing. */
function splitWords(line) {
  const part = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|([^\s'"\\]+)/g;
  const word = new RegExp(`(?:${part.source})+`, "g");
  if (line.replace(word, "").trim()) throw new Error("the arguments have a quote that is not closed, or end in a backslash");
  const unquote = (_, single, double, escaped, bare) => single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? bare;
  return (line.match(word) ?? []).map((text) => text.replace(part, unquote));
}
