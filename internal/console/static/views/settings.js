import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { action, ask, askFor, badge, card, empty, field, heading, notify, select, table, textarea } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/**
 * @typedef {object} Setting One of the keys that a tenant can have.
 * @property {string} key
 * @property {"tenant" | "host"} [set_by]
 * @property {unknown} [value]
 * @property {string} [toml]
 * @property {boolean} [stored]
 * @property {string} [pinned] why the tenant cannot set it
 * @property {string} [fault] why the stored value is not in force
 */
/** @typedef {{settings: Setting[], limits: Record<string, string | number | boolean | string[]>}} Settings */

const refreshInterval = 10000;

/** common are the keys that most tenants set, by subject, each with an example of its value. */
const common = {
  Git: {
    gitfs_remotes: '[{ url = "https://git.example.com/states.git", user = "deploy", password = "…" }]',
    gitfs_privkey: "-----BEGIN OPENSSH PRIVATE KEY-----",
    gitfs_known_hosts: "git.example.com ssh-ed25519 AAAA…",
    policy_remote: '"main https://git.example.com/policy.git"',
    webhook_secret: "a long random text",
  },
  Pillar: {
    ext_pillar: '[{ git = ["main https://git.example.com/pillar.git"] }]',
    gpg_keys: "-----BEGIN PGP PRIVATE KEY BLOCK-----",
    salt_options: '{ site = { name = "ams" } }',
  },
  Minions: {
    nodegroups: '{ web = "web*" }',
    trusted_grains: '["roles"]',
    auto_accept: "false",
    peer: '{ "web.*" = ["test.ping"] }',
  },
  Automation: {
    reactor: '[{ "salt/minion/*/start" = ["salt://reactor/start.sls"] }]',
    schedule: '{ nightly = { function = "manage.present", cron = "0 3 * * *" } }',
  },
  Login: {
    oidc: '{ issuer = "https://login.example.com", client_id = "strait", client_secret = "…", rights = { platform = ["@admin"] } }',
  },
};

/** @type {Record<string, string>} */
const examples = Object.assign({}, ...Object.values(common));

/** @param {Page} page */
export default async function settings(page) {
  /** @type {Setting[]} */
  let all = [];

  /** @param {Settings} shown */
  function draw(shown) {
    all = shown.settings;
    return [drawSettings(page, all.filter((setting) => setting.set_by)), drawLimits(shown.limits)];
  }

  return [
    heading("Settings", "A change is checked, and then in force on every node. A secret is never shown again.",
      action(".primary", "Add a setting", () => add(page, all.filter((setting) => !setting.set_by && !setting.pinned)), { id: "add" })),
    await page.live(refreshInterval, () => page.api.get("settings"), draw),
  ];
}

/** @type {(page: Page, set: Setting[]) => HTMLElement} */
const drawSettings = (page, set) => card("Your settings", null,
  set.length === 0 ? empty("Every key has its default", "Add a git remote, a group, a schedule or your company's login.") : table([
    ["Key", ({ key }) => h("span.mono", key), ".lead"],
    ["Value", drawValue, ".wide"],
    ["", (setting) => drawActions(page, setting), ".tight"],
  ], set, ({ key }) => key));

/** @param {Setting} setting */
const drawValue = ({ toml, set_by: owner, fault }) => [
  toml && h("pre.bare", toml),
  owner === "host" && badge("quiet", "Pinned by the host"),
  fault && h("p.callout.warn", "Your stored value is not in force: ", fault),
];

/** @type {(page: Page, setting: Setting) => HTMLElement} */
const drawActions = (page, setting) => h(".actions",
  !setting.pinned && action("", "Edit", () => edit(page, setting), { id: `edit-${setting.key}`, "aria-label": `Edit ${setting.key}` }),
  setting.stored && action("", "Unset", () => unset(page, setting), { id: `unset-${setting.key}`, "aria-label": `Unset ${setting.key}` }));

/** @param {Settings["limits"]} limits */
const drawLimits = (limits) => card("The host's limits", h("span.muted", "Only the host changes these"),
  h("dl.facts.limits", Object.entries(limits).map(([key, limit]) => [h("dt.mono", key), h("dd", limitText(limit))])));

/** @param {Settings["limits"][string]} limit */
function limitText(limit) {
  if (Array.isArray(limit)) return limit.join(", ") || "public addresses, and none for Python";
  return typeof limit === "number" ? number(limit) : String(limit);
}

/** @type {(text: string) => HTMLTextAreaElement} */
const valueBox = (text) => textarea("value", text, { class: "mono", rows: 6, required: true });

/** @type {(page: Page, free: Setting[]) => Promise<void>} */
async function add(page, free) {
  const names = free.map(({ key }) => key);
  const choice = select("key", [], undefined, { required: true });
  /** @type {(label: string, keys: string[]) => HTMLElement | false} */
  const group = (label, keys) => keys.length > 0 && h("optgroup", { label }, keys.map((key) => h("option", key)));
  fill(choice,
    Object.entries(common).map(([label, keys]) => group(label, Object.keys(keys).filter((key) => names.includes(key)))),
    group("Others", names.filter((key) => !examples[key])));
  const box = valueBox("");
  const showExample = () => (box.placeholder = examples[choice.value] ? `e.g. ${examples[choice.value]}` : "");
  choice.addEventListener("change", showExample);
  showExample();
  await askFor("Add a setting", "Save", ({ key, value }) => save(page, key, value),
    field("Key", choice), field("Value", box, "In TOML. Text needs no quotes."));
}

/** @type {(page: Page, setting: Setting) => Promise<boolean>} */
const edit = (page, { key, value, toml = "" }) => askFor(`Edit ${key}`, "Save", (values) => save(page, key, values.value),
  field("Value", valueBox(typeof value === "string" ? value : toml), toml.includes("(hidden)")
    ? "Leave (hidden) in place to keep that secret. If you change its address, give it again."
    : "In TOML. Text needs no quotes."));

/** @type {(page: Page, key: string, text: string) => Promise<void>} */
async function save(page, key, text) {
  await page.api.patch("settings", { typed: { [key]: text.trim() } });
  notify(`Saved ${key}.`);
  await page.refresh();
}

/** @type {(page: Page, setting: Setting) => Promise<void>} */
async function unset(page, { key }) {
  if (!(await ask(`Unset ${key}?`, "Unset", h("p", "The stored value is deleted, with any secret in it.")))) return;
  await page.api.patch("settings", { unset: [key] });
  notify(`Unset ${key}.`);
  await page.refresh();
}
