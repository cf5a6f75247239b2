import { fill, h, update } from "../lib/dom.js";
import { number, when } from "../lib/format.js";
import {
  action, ask, card, copyButton, empty, field, form, heading, input, notify, onePage, pager, select, status, table,
} from "../lib/widgets.js";
import { grainHint } from "./trusted.js";

/** @import { Page } from "../lib/page.js" */

/**
 * @typedef {object} Token
 * @property {string} id
 * @property {string} id_glob
 * @property {{key: string, text: string}[]} grains
 * @property {number} uses that are left
 * @property {string} expires
 * @property {string} creator
 */
/** @typedef {{tokens: Token[], grantable?: string[]}} TokenList */
/** @typedef {{id: string, text: string, command: string, installs: boolean}} NewToken */

const refreshInterval = 3000;

const lifetimes = [["900", "15 minutes"], ["3600", "1 hour"], ["86400", "1 day"], ["604800", "7 days"], ["2592000", "30 days"]];
const modes = [["relay", "Stock minion"], ["agent", "Agent, with no states"]];
const logins = [["", "As the proxy asks"], ["negotiate", "Negotiate"], ["ntlm", "NTLM"], ["basic", "Basic"]];

/** @param {Page} page */
export default async function tokens(page) {
  const secret = h("", { "aria-live": "polite" });
  const grainFields = h(".grains");
  /** The id of the token whose secret is on the page. */
  let shownID = "";
  /** @type {string[]} */
  let grantable = [];

  /** @param {Record<string, string>} values */
  async function create({ id_glob, uses, ttl, mode, proxy, proxy_auth, proxy_keytab, ...rest }) {
    const grains = Object.fromEntries(grantable.map((key) => [key, rest[`grain-${key}`]]));
    /** @type {NewToken} */
    const made = await page.api.post(["forms", "tokens"], {
      id_glob, uses: Number(uses), ttl: Number(ttl), grains, agent: mode === "agent", proxy: proxy.trim(), proxy_auth, proxy_keytab,
    });
    newToken.reset(); // so that a second click makes no second token
    shownID = made.id;
    fill(secret, drawSecret(made, id_glob));
    secret.querySelector("button")?.focus();
    await page.refresh();
  }

  /** @param {TokenList} list */
  function draw(list) {
    grantable = list.grantable ?? [];
    update(grainFields, grantable.length > 0 && drawGrainFields(grantable));
    if (!list.tokens.some((token) => token.id === shownID && isUsable(token))) fill(secret);
    return drawList(page, list.tokens);
  }

  const newToken = form(".stack.padded", create,
    h(".fields",
      field("For ids like", input("id_glob", { class: "mono", required: true, placeholder: "e.g. web*" })),
      field("Uses", input("uses", { type: "number", min: 1, value: 1, required: true })),
      field("Valid for", select("ttl", lifetimes, "3600"))),
    grainFields,
    h(".fields",
      field("Runs", select("mode", modes, "relay")),
      field("Proxy", input("proxy", { class: "mono", placeholder: "http://user:password@host:3128" }), "Only for the line; it is not stored."),
      field("Proxy login", select("proxy_auth", logins, "")),
      field("Keytab on the machine", input("proxy_keytab", { class: "mono", placeholder: "none" }))),
    h(".actions", h("button.primary", { id: "create" }, "Create token")));
  return [
    heading("Join tokens", "A minion that joins with a token is accepted at once, and gets the token's trusted grains."),
    card("New token", null, newToken, secret),
    await page.live(refreshInterval, () => page.api.get(["forms", "tokens"]), draw),
  ];
}

/** @param {Token} token */
const isUsable = (token) => token.uses > 0 && Date.parse(token.expires) > Date.now();

/** @param {string[]} keys */
const drawGrainFields = (keys) => h("fieldset",
  h("legend", "Trusted grains"),
  keys.map((key) => h("label", { "data-key": key }, h("span.mono", key), input(`grain-${key}`, { class: "mono", placeholder: "not given" }))),
  h("small", grainHint));

/** @type {(made: NewToken, glob: string) => HTMLElement} */
function drawSecret({ text, command, installs }, glob) {
  const line = h("pre", command);
  return h(".secret.padded",
    h("p", h("strong", "Run this on the minion."), " It is for ids like ", h("code", glob), ", and is shown only once."),
    line, copyButton(line),
    h("small", installs
      ? "On Linux or macOS, it downloads strait-minion, checks its hash, joins, and waits for the first ping. It installs no Salt."
      : "Run it as root, once Strait's minion program is installed. It joins, and waits for the first ping."),
    h("details", h("summary", "The token alone"), h("pre", text)));
}

/** @param {Token} token */
function standing(token) {
  if (isUsable(token)) return status("good", `${number(token.uses)} left`);
  return status("quiet", token.uses ? "Expired" : "Spent");
}

/** @type {(page: Page, tokens: Token[]) => HTMLElement} */
const drawList = (page, tokens) => card("Tokens", null,
  tokens.length === 0 ? empty("No tokens", "Without one, a new minion's key waits to be accepted.") : table([
    ["For ids like", (token) => h("span.mono", token.id_glob), ".lead"],
    ["Id", (token) => token.id, ".mono"],
    ["Grains", (token) => token.grains.length > 0 && h("", token.grains.map(({ key, text }) => h("", `${key}=${text}`))), ".mono"],
    ["Uses", standing],
    ["Expires", (token) => when(token.expires), ".muted"],
    ["Made by", (token) => token.creator],
    ["", (token) => action("", "Revoke", () => revoke(page, token), { id: `revoke-${token.id}`, "aria-label": `Revoke ${token.id}` }), ".tight"],
  ], onePage(page, tokens), (token) => token.id),
  pager(page, tokens.length));

/** @type {(page: Page, token: Token) => Promise<void>} */
async function revoke(page, token) {
  if (!(await ask(`Revoke the token for ${token.id_glob}?`, "Revoke", h("p", "Minions that have used it keep what it gave them.")))) return;
  await page.api.delete(["tokens", token.id]);
  notify("Token revoked.");
  await page.refresh();
}
