import { fill, h } from "../lib/dom.js";
import { number, when } from "../lib/format.js";
import { action, ask, card, empty, field, form, heading, input, notify, onePage, pager, select, status, table } from "../lib/widgets.js";

const lifetimes = [["900", "15 minutes"], ["3600", "1 hour"], ["86400", "1 day"], ["604800", "7 days"], ["2592000", "30 days"]];

export default async function tokens(page) {
  const [made, list] = [h("", { "aria-live": "polite" }), h("")];
  const refresh = async () => fill(list, drawList(page, (await page.api.get("tokens")) ?? [], refresh));
  async function create({ id_glob, uses, ttl, grains = "" }) {
    const { text } = await page.api.post("tokens", { id_glob, uses: Number(uses), ttl: Number(ttl), grains: parseGrains(grains) });
    fill(made, drawSecret(text));
    await refresh();
  }
  await refresh();
  return [
    heading("Join tokens", "A minion that joins with a token is accepted at once, and gets the token's trusted grains."),
    card("New token", null, form(".fields.padded", create,
      field("For ids like", input("id_glob", { class: "mono", required: true, placeholder: "web*" })),
      page.may.grant && field("Trusted grains", input("grains", { class: "mono", placeholder: "role=web env=prod" })),
      field("Uses", input("uses", { type: "number", min: 1, value: 1, required: true })),
      field("Valid for", select("ttl", lifetimes, "3600")),
      h("button.primary", { id: "create" }, "Create token")), made),
    list,
  ];
}

/** parseGrains takes a list as roles=web,db or, like the command line, as roles=[web, db]. */
function parseGrains(text) {
  return Object.fromEntries((text.match(/\S+=\[[^\]]*\]|\S+/g) ?? []).map((word) => {
    const [, key, list, value] = word.match(/^([^=]+)=(?:\[([^'"]*)\]|([^[\]'"]+))$/) ?? [];
    if (!key) throw new Error(`a grain is written as key=value or key=[a, b], without quotes, not as “${word}”`);
    return [key, list === undefined && !value.includes(",") ? value : (list ?? value).split(/[,\s]+/).filter(Boolean)];
  }));
}

function drawSecret(token) {
  const command = `minion join ${token}`;
  const copy = () => navigator.clipboard.writeText(command).then(() => notify("Copied."));
  return h(".secret.padded", h("p", h("strong", "Run this on the minion."), " It is shown only once."), h("pre", command), action("", "Copy", copy));
}

function drawList(page, tokens, refresh) {
  async function revoke(token) {
    if (!(await ask(`Revoke the token for ${token.id_glob}?`, "Revoke", h("p", "Minions that have used it keep what it gave them.")))) return;
    await page.api.delete(["tokens", token.id]);
    notify("Token revoked.");
    await refresh();
  }
  const standing = (token) => {
    if (new Date(token.expires) < Date.now()) return status("quiet", "Expired");
    return token.uses ? status("good", `${number(token.uses)} left`) : status("quiet", "Spent");
  };
  const columns = [
    ["For ids like", (token) => h("span.mono", token.id_glob), ".lead"],
    ["Id", (token) => token.id, ".mono"],
    ["Trusted grains", (token) => Object.entries(token.grains ?? {}).map(([key, value]) => `${key}=${value}`).join(" "), ".mono"],
    ["Uses", standing],
    ["Expires", (token) => when(token.expires), ".muted"],
    ["Made by", (token) => token.creator],
    ["", (token) => action("", "Revoke", () => revoke(token), { "aria-label": `Revoke ${token.id}` }), ".tight"],
  ];
  return card("Tokens", null,
    tokens.length ? table(columns, onePage(page, tokens)) : empty("No tokens", "Without one, a new minion's key waits to be accepted."),
    pager(page, tokens.length));
}
