// The steps that a new tenant has yet to take.

import { h, keep } from "../lib/dom.js";
import { card, copyButton } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/page.js" */

/** @typedef {{remaining: string[], program: string}} Start The program is the master's, by its installed name. */
/** @typedef {[title: string, command: string, ...text: Child[]]} Step */

const [often, hourly] = [3000, 3_600_000];

/** @param {Page} page */
export default function firstSteps(page) {
  /** @param {Start} start */
  const interval = (start) => (start.remaining.length ? often : hourly);
  return page.live(interval, () => page.api.get("start"), (start) => drawStart(page, start), h(".start"));
}

/**
 * drawStart draws nothing once all is done.
 * @param {Page} page
 * @param {Start} start
 */
function drawStart(page, { remaining, program }) {
  if (remaining.length === 0) return null;
  const login = `${program} user login ${page.may.sso ? "--sso" : `--username ${quote(page.session.name)}`}`;
  /** @type {Record<string, Step>} */
  const steps = {
    login: ["Log in from a terminal", `export STRAIT_URL=${quote(location.origin)} STRAIT_TENANT=${page.tenant}\nexport STRAIT_TOKEN=$(${login})`,
      "The commands below need this first."],
    tree: ["Push a tree", `${program} tree push .`,
      "Run this in a folder that has your states in ", h("code", "salt"), " and your pillar in ", h("code", "pillar"), "."],
    minion: ["Join a machine", `${program} token create --command`,
      "This prints the line to paste on the machine. Or ", h("a", { href: page.link("tokens") }, "make it here"), "."],
    job: ["Run a job", `${program} run '*' test.ping`, "Or ", h("a", { href: page.link("run") }, "run one here"), "."],
  };
  return card("First steps", `${remaining.length} left`,
    h("ol.steps", ["login", ...remaining].map((name) => keep(name, () => drawStep(name, steps[name])))));
}

/** @type {(name: string, step: Step) => HTMLElement} */
function drawStep(name, [title, line, ...text]) {
  const command = h("pre", line);
  const copy = Object.assign(copyButton(command), { id: `copy-${name}`, ariaLabel: `Copy the command to ${title.toLowerCase()}` });
  return h("li.command", { id: `start-${name}` }, h("p", h("strong", `${title}.`), " ", text), command, copy);
}

/**
 * quote makes one word of a shell's from any text.
 * @param {string} text
 */
const quote = (text) => (/^[\w.:/@-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);
