import { h } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import {
  action, ask, card, empty, facts, fingerprint, form, heading, input, loadPage, notify, pager, pageSize, table, tabs,
} from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/page.js" */

/** @typedef {"accept" | "reject" | "delete"} Act */
/**
 * @typedef {object} Key
 * @property {string} id
 * @property {string} state
 * @property {string} fingerprint
 * @property {string} since
 * @property {Record<Act, boolean>} may
 * @property {Key} [current] of a denied key: the key that its id has
 */
/** @typedef {{keys: Key[], total: number, counts: Record<string, number>}} KeyPage */

const refreshInterval = 3000;

/** @type {Record<string, {label: string, acts: Act[], meaning: string}>} */
const states = {
  pending: { label: "Pending", acts: ["reject", "accept"], meaning: "A new minion's key waits here until somebody accepts it." },
  accepted: { label: "Accepted", acts: ["delete"], meaning: "Only a minion with an accepted key gets jobs, pillar and files." },
  denied: { label: "Denied", acts: ["delete", "accept"], meaning: "A key is denied when it is offered for an id that already has another." },
  rejected: { label: "Rejected", acts: ["delete"], meaning: "A rejected key stays here, so that its minion cannot ask again." },
};

/** @param {Page} page */
export default async function keys(page) {
  const { find } = page.query;
  const state = Object.hasOwn(states, page.query.state) ? page.query.state : "pending";
  const load = () => loadPage(page, (offset) => page.api.get(["fleet", "keys"], { state, find, offset, limit: pageSize }));
  return [
    heading("Keys", "Minions that ask to join, those that have joined, and those that were turned away."),
    form(".toolbar", ({ find }) => page.go(page.vary({ find, offset: 0 })),
      input("find", { value: find, placeholder: "Part of an id", "aria-label": "Part of an id" }),
      h("button", { id: "search" }, "Search")),
    await page.live(refreshInterval, load, (found) => drawList(page, state, found)),
  ];
}

/**
 * @param {Page} page
 * @param {string} state
 * @param {KeyPage} found
 */
function drawList(page, state, { keys, total, counts }) {
  const { acts, meaning } = states[state];
  const acceptable = keys.filter((key) => state === "pending" && key.may.accept);
  const none = empty(`No ${state} keys`, page.query.find ? `None has “${page.query.find}” in its id.` : meaning);
  return card(null, null,
    tabs(page, "state", Object.entries(states).map(([name, { label }]) => [name, label, counts[name]])),
    keys.length === 0 ? none : table([
      ["Minion", (key) => (state === "accepted" ? h("a", { href: page.link(["minions", key.id]) }, key.id) : key.id), ".lead"],
      ["Fingerprint", (key) => fingerprint(key.fingerprint)],
      ["Since", (key) => when(key.since), ".muted"],
      keys.some((key) => acts.some((act) => key.may[act])) &&
        ["", (key) => h(".actions", acts.map((act) => key.may[act] && drawButton(page, act, key))), ".tight"],
    ], keys),
    acceptable.length > 1 &&
      h(".pager", action("", `Accept these ${acceptable.length}`, () => change(page, "accept", acceptable), { id: "accept" })),
    pager(page, total));
}

/** @type {(page: Page, act: Act, key: Key) => HTMLElement} */
function drawButton(page, act, key) {
  const { verb } = wording(act, key);
  const attributes = { id: `${act}-${key.id}`, "aria-label": `${verb} ${key.id}` };
  return action(verb === "Accept" ? ".primary" : "", verb, () => change(page, act, [key]), attributes);
}

/**
 * wording says what an act on a key is called, and what follows from it.
 * @param {Act} act
 * @param {Key} key
 * @returns {{verb: string, done: string, advice: Child}}
 */
function wording(act, { state, current }) {
  const compare = [
    "On a Salt minion, ", h("code", "salt-call --local key.finger"), " prints the fingerprint. On an agent, ", h("code", "minion doctor"), " does.",
  ];
  if (act === "accept" && current) {
    const loss = "The new key takes over the id. The machine with the present key is cut off, and the id's stored grains and mine are deleted";
    const grants = current.state === "accepted" ? ", with the trusted grains that it was given. " : ". ";
    const check = h("p", "Check that the new key is your machine's. ", compare);
    const restart = h("p", "Afterwards, restart the minion. A Salt minion exits when its key is denied.");
    return { verb: "Replace", done: "replaced", advice: [h("p", loss, grants), check, restart] };
  }
  if (act === "accept") return { verb: "Accept", done: "accepted", advice: h("p", "Check that the key is your machine's. ", compare) };
  if (act === "reject") return { verb: "Reject", done: "rejected", advice: h("p", "The minion is refused until its key is deleted.") };
  const loss = state === "accepted" && "The minion is cut off at once. Its stored grains, its mine and the trusted grains that it was given are deleted. ";
  return { verb: "Delete", done: "deleted", advice: h("p", loss, "If the minion is running, it will offer its key again.") };
}

/**
 * change sends the fingerprints along, so that a key that was swapped since it was shown is left alone.
 * @param {Page} page
 * @param {Act} act
 * @param {Key[]} keys
 */
async function change(page, act, keys) {
  const [first] = keys;
  const { verb, done, advice } = wording(act, first);
  const replaced = act === "accept" && first.current;
  const shown = replaced
    ? facts([[`Present key (${replaced.state})`, fingerprint(replaced.fingerprint)], ["New key", fingerprint(first.fingerprint)]])
    : facts(keys.map((key) => [key.id, fingerprint(key.fingerprint)]));
  const object = keys.length === 1 ? `the ${replaced ? "" : `${first.state} `}key of ${first.id}` : count(keys.length, "key");
  if (!(await ask(`${verb} ${object}?`, verb, advice, shown))) return;

  const exact = keys.map(({ id, state, fingerprint, current }) => ({ id, state, fingerprint, replaces: current?.fingerprint ?? "" }));
  const changed = await page.api.post(["keys", act], exact);
  if (changed.length) notify(`${count(changed.length, "key")} ${done}.`);
  if (changed.length < keys.length) notify(`${count(keys.length - changed.length, "key")} not ${done}: no longer as shown.`, "bad");
  await page.refresh();
}
