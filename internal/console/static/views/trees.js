import { h } from "../lib/dom.js";
import { bytes, count, when } from "../lib/format.js";
import { action, askFor, badge, card, empty, heading, notify, status, table } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/**
 * @typedef {object} Source A push, a git remote, some folders, or the policy's file.
 * @property {"all" | "files" | "pillar" | "policy"} part
 * @property {"push" | "git" | "folder" | "file"} kind
 * @property {string} name
 * @property {boolean} serving
 * @property {{env: string, hash: string}[]} [commits]
 * @property {string} [since]
 * @property {string} [fetched]
 * @property {boolean} failing
 * @property {string} [last_error]
 * @property {string} [last_error_at]
 */
/** @typedef {{name: string, answered?: boolean, idle?: boolean, differs?: string[]}} MasterNode */
/** @typedef {{sources: Source[], nodes?: MasterNode[]}} TreeStatus */
/**
 * @typedef {object} Push
 * @property {number} number
 * @property {string} created
 * @property {string} actor
 * @property {string} message
 * @property {number} files
 * @property {number} bytes
 * @property {boolean} forced
 * @property {boolean} served
 */

const refreshInterval = 5000;
const shownCommits = 5;
const shortHash = 12;

const parts = { all: "States, pillar and policy", files: "States", pillar: "Pillar", policy: "Policy" };

/** @param {Page} page */
export default async function trees(page) {
  /** @type {() => Promise<[TreeStatus, Push[]]>} */
  const load = () => Promise.all([page.api.get(["tree", "status"]), page.api.get(["tree", "pushes"])]);
  return [
    heading("Trees", "Where the states, the pillar and the policy come from."),
    await page.live(refreshInterval, load, ([{ sources, nodes }, pushes]) => [drawSources(sources), drawNodes(nodes), drawPushes(page, pushes)]),
  ];
}

/** @param {Source[]} sources */
function drawSources(sources) {
  const failing = sources.filter((source) => source.failing).length;
  return sources.length > 0 && card("Served now", failing > 0 && badge("bad", `${count(failing, "source")} failing`), table([
    ["Source", ({ name, part }) => [h("div", name), h("div.muted", parts[part])], ".lead.subject"],
    ["State", stateOf],
    ["Version", versionOf],
    sources.some((source) => source.last_error) && ["Last error", lastError, ".wide"],
  ], sources, ({ part, name }) => `${part} ${name}`));
}

/** @param {Source} source */
function stateOf({ failing, serving }) {
  if (failing) return status(serving ? "warn" : "bad", serving ? "failing, still served" : "failing");
  return status(serving ? "good" : "quiet", serving ? "served" : "nothing yet");
}

/** @param {Source} source */
function versionOf({ commits = [], since, fetched }) {
  return [
    commits.slice(0, shownCommits).map(({ env, hash }) => h("div.mono", { title: hash }, `${env} ${hash.slice(0, shortHash)}`)),
    commits.length > shownCommits && h("div.muted", "and other environments"),
    since && h("div", "changed ", when(since)),
    fetched && h("div.muted", "fetched ", when(fetched)),
  ];
}

/** @param {Source} source */
function lastError({ failing, last_error: text, last_error_at: time }) {
  if (!text) return h("span.muted", "None");
  return [
    text.split("\n").map((line) => h(failing ? "div" : "div.muted", line)),
    time && h("div.muted", "began ", when(time), !failing && ", and has ended"),
  ];
}

/** @param {MasterNode[]} nodes */
function drawNodes(nodes = []) {
  /** @param {MasterNode} node */
  const serves = ({ idle, differs }) => {
    if (idle) return status("quiet", "nothing lately");
    return differs ? status("warn", `other ${differs.join(" and ")} than most`) : status("good", "the same as most");
  };
  return nodes.length > 0 && card("Nodes", null, table([
    ["Node", ({ name, answered }) => [name, answered && h("span.muted", " (shown above)")], ".lead"],
    ["Serves", serves],
  ], nodes, ({ name }) => name));
}

/**
 * @param {Page} page
 * @param {Push[]} pushes
 */
function drawPushes(page, pushes) {
  if (pushes.length === 0) {
    return card("Pushes", null, empty("Nothing has been pushed", "Send a folder with ", h("code", "master tree push DIR"), "."));
  }
  const served = pushes.find((push) => push.served);
  /** @param {Push} push */
  const button = (push) => {
    const verb = served && push.number < served.number ? "Roll back" : "Serve again";
    return action("", verb, () => rollBack(page, push, verb), { id: `serve-${push.number}`, "aria-label": `${verb}: push ${push.number}` });
  };
  return card("Pushes", null, table([
    ["Push", (push) => [String(push.number), " ", push.served && badge("good", "served"), push.forced && badge("warn", "forced")], ".lead.whole"],
    ["Message", ({ message }) => message.split("\n")[0] || h("span.muted", "None"), ".subject"],
    ["Pushed", ({ created, actor }) => [h("div", when(created)), h("div.muted", actor)]],
    ["Size", (push) => [h("div", count(push.files, "file")), h("div.muted", bytes(push.bytes))], ".whole"],
    ["", (push) => !push.served && button(push), ".tight"],
  ], pushes, ({ number }) => String(number)));
}

/**
 * @param {Page} page
 * @param {Push} push
 * @param {string} verb
 */
async function rollBack(page, { number, actor, created }, verb) {
  const done = await askFor(`Serve push ${number} again?`, verb, () => page.api.post(["tree", "rollback"], { number }),
    h("p", `Every node switches at once to the states, pillar and policy that ${actor} pushed `, when(created), ". They are not checked again."),
    h("p", "Nothing is undone on a minion until it next applies its states."));
  if (!done) return;
  notify(`Push ${number} is served.`);
  page.redraw();
}
