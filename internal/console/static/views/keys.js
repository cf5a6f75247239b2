import { fill, h } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import { action, ask, card, empty, facts, fingerprint, heading, notify, onePage, pager, table, tabs } from "../lib/widgets.js";

const states = {
  pending: ["Pending", "A new minion's key waits here until somebody accepts it."],
  denied: ["Denied", "A key is denied when it is offered for an id that already has another."],
  rejected: ["Rejected", "A rejected key stays here, so that its minion cannot ask again."],
};

const acts = {
  accept: ["Accept", "accepted", ["Compare the fingerprint with what ", h("code", "salt-call --local key.finger"), " prints on the minion."]],
  reject: ["Reject", "rejected", "The minion is refused until its key is deleted."],
  delete: ["Delete", "deleted", "The minion may then offer a key again."],
};

export default async function keys(page) {
  const state = Object.hasOwn(states, page.query.state) ? page.query.state : "pending";
  const list = h("");
  await page.watch(3000, () => page.api.get(["fleet", "keys"]), (all) => fill(list, drawList(page, all, state)));
  return [heading("Keys", "Minions that ask to join, and those that were turned away."), list];
}

function drawList(page, all, state) {
  const inState = (state) => all.filter((key) => key.state === state);
  const shown = onePage(page, inState(state));
  const offered = (state === "pending" ? ["reject", "accept"] : ["delete"]).filter((act) => page.may[act]);
  const buttons = (key) => h(".actions", offered.map((act) => action(act === "accept" ? ".primary" : "", acts[act][0],
    () => change(page, act, [key]), { id: `${act}-${key.id}`, "aria-label": `${acts[act][0]} ${key.id}` })));
  const columns = [
    ["Minion", (key) => key.id, ".lead"],
    ["Fingerprint", (key) => fingerprint(key.fingerprint)],
    ["Since", (key) => when(key.since), ".muted"],
    offered.length > 0 && ["", buttons, ".tight"],
  ];
  return card(null, null,
    tabs(page, "state", Object.entries(states).map(([name, [label]]) => [name, label, inState(name).length])),
    shown.length ? table(columns, shown) : empty(`No ${state} keys`, states[state][1]),
    shown.length > 1 && offered.includes("accept") &&
      h(".pager", action("", `Accept these ${shown.length}`, () => change(page, "accept", shown), { id: "accept" })),
    pager(page, inState(state).length));
}

/** change sends each key's fingerprint along, so that a key that was swapped since it was shown is left alone. */
async function change(page, act, keys) {
  const [verb, done, advice] = acts[act];
  const list = facts(keys.map((key) => [key.id, fingerprint(key.fingerprint)]));
  if (!(await ask(`${verb} ${keys.length === 1 ? "this key" : count(keys.length, "key")}?`, verb, h("p", advice), list))) return;
  const changed = await page.api.post(["keys", act], keys.map(({ id, state, fingerprint }) => ({ id, state, fingerprint })));
  if (changed.length) notify(`${count(changed.length, "key")} ${done}.`);
  if (changed.length < keys.length) notify(`${count(keys.length - changed.length, "key")} not ${done}: no longer as shown.`, "bad");
  page.redraw();
}
