// What one minion returned.

import { h } from "./dom.js";
import { count, duration, number } from "./format.js";
import { badge } from "./widgets.js";

const verdicts = { failed: "bad", changed: "info", "would change": "warn", unchanged: "quiet" };

/** gist is what a minion's row says while it is closed. */
export function gist({ text, verdicts: counts, withheld }) {
  if (withheld) return h("span.muted", "Hidden");
  if (!counts) return h("span.mono.clip", text);
  return Object.entries(verdicts).map(([verdict, tone]) => counts[verdict] && badge(tone, `${number(counts[verdict])} ${verdict}`));
}

export function detail({ ending, text, states, withheld }) {
  if (withheld) return h("p.muted", "This may hold pillar values. Seeing it needs the right @pillar.");
  if (states) return highstate(states);
  if (ending === "waiting") return h("p.muted", "The minion has not returned yet.");
  if (ending === "silent") return h("p.muted", "The minion was not connected, or stopped before it returned.");
  return h("pre", text || "(empty)");
}

/** highstate draws states in the master's order, failures first, and folds away those that changed nothing. */
function highstate(states) {
  const { unchanged = [], notable = [] } = Object.groupBy(states, (s) => (s.verdict === "unchanged" ? "unchanged" : "notable"));
  return [
    notable.map(drawState),
    unchanged.length > 0 && h("details.unchanged", h("summary", `${count(unchanged.length, "state")} unchanged`), unchanged.map(drawState)),
  ];
}

const drawState = (state) => h(`article.state.${verdicts[state.verdict]}`,
  h("header", badge(verdicts[state.verdict], state.verdict), h("strong", state.id),
    h("span.mono.muted", state.function, state.name !== state.id && ` ${state.name}`),
    h("span.aside", [state.sls, duration(state.milliseconds)].filter(Boolean).join(" · "))),
  state.comment && h("p", state.comment),
  state.diff && h("pre", state.diff.split("\n").map(diffLine)),
  state.changes && h("pre", state.changes));

const diffTones = { "+": ".good", "-": ".bad", "@": ".quiet" };

const diffLine = (line) => h(`span.line${diffTones[line[0]] ?? ""}`, line, "\n");
