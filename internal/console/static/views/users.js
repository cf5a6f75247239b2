import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import {
  action, ask, askFor, badge, card, empty, field, form, heading, input, notify, onePage, pager, table, tabs, textarea,
} from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */

/** @typedef {{name: string, rights: string, created: string, sso?: {issuer: string, subject: string}}} User */
/**
 * @typedef {object} Directory The users of a tenant, or the host's operators.
 * @property {Page} page
 * @property {ReturnType<typeof client>} api
 * @property {boolean} operators who have no rights to edit
 * @property {string} me the name of the user who is logged in, if that is one of them
 */

const refreshInterval = 10_000;

/** @param {Page} page */
export default async function users(page) {
  const { may, session, query } = page;
  const hasTenant = session.tenants.length > 0;
  const operators = may.host && (query.of === "host" || !hasTenant);
  const api = client(operators ? ["operators"] : ["tenants", page.tenant, "forms", "users"], page.signal);
  const directory = { page, api, operators, me: operators === may.host ? session.name : "" };
  return [
    heading("Users", operators ? "An operator may do everything, in every tenant." : `Who may log in to ${page.tenant}, and what each may do.`,
      may.host && hasTenant && tabs(page, "of", [["", "This tenant"], ["host", "Operators"]])),
    form(".toolbar", ({ find }) => page.go(page.vary({ find, offset: 0 })),
      input("find", { value: query.find, placeholder: "Part of a name", "aria-label": "Part of a name" }),
      h("button", { id: "search" }, "Search"),
      action(".primary", operators ? "Add an operator" : "Add a user", () => add(directory), { id: "add" })),
    await page.live(refreshInterval, () => api.get([]), (byName) => drawList(directory, byName)),
  ];
}

/**
 * @param {Directory} directory
 * @param {Record<string, Omit<User, "name">>} byName
 */
function drawList(directory, byName) {
  const { page, operators, me } = directory;
  const find = (page.query.find ?? "").trim().toLowerCase();
  const found = Object.entries(byName).map(([name, user]) => ({ name, ...user })).filter(({ name }) => name.toLowerCase().includes(find));

  /** @type {(label: string, act: (directory: Directory, user: User) => unknown, user: User) => HTMLElement} */
  const button = (label, act, user) =>
    action("", label, () => act(directory, user), { id: `${label.toLowerCase()}-${user.name}`, "aria-label": `${label}: ${user.name}` });
  /** @param {User} user */
  const buttons = (user) =>
    h(".actions", !user.sso && [!operators && button("Rights", editRights, user), button("Password", setPassword, user)], button("Remove", remove, user));

  const none = find ? empty("No user matches", `No name has “${find}” in it.`) : empty("No users", "Add one for each person or program that needs a login.");
  return card(null, null,
    found.length === 0 ? none : table([
      ["Name", ({ name, sso }) => [h("span", name), sso && badge("info", "single sign-on"), name === me && badge("info", "you")], ".lead"],
      !operators && ["Rights", ({ rights }) => (rights ? h("pre.bare", rights.trimEnd()) : h("span.muted", "None")), ".wide"],
      ["Added", ({ created }) => when(created), ".muted"],
      ["", buttons, ".tight"],
    ], onePage(page, found), ({ name }) => name),
    pager(page, found.length));
}

/** @param {string} [rights] */
const rightsField = (rights) => field("Rights", textarea("rights", rights, { class: "mono", rows: 7, placeholder: "e.g.\ntest.*\n@jobs" }), [
  "One function or right on each line: @jobs, @runner, @wheel, @pillar, @trust, @explain, @events, @hooks, @tokens, @audit, @tree, @settings or @admin. ",
  "To limit them by target or argument, write a YAML list as under Salt's external_auth: ", h("code", "- 'web*': [state.apply]"),
]);

export function passwordFields() {
  const attributes = { type: "password", required: true, autocomplete: "new-password" };
  return [field("Password", input("password", attributes), "At least 12 characters."), field("The same again", input("again", attributes))];
}

/** @param {Record<string, string>} values */
export function passwordOf({ password, again }) {
  if (password !== again) throw new Error("the passwords differ");
  return password;
}

/** @type {(directory: Directory, notice: string) => Promise<void>} */
async function done({ page }, notice) {
  notify(notice);
  await page.refresh();
}

/** @param {Directory} directory */
async function add(directory) {
  const { page, api, operators } = directory;
  /** @param {Record<string, string>} values */
  const submit = (values) => api.post(values.name.trim(), { password: passwordOf(values), rights: values.rights });
  const added = await askFor(operators ? "Add an operator" : `Add a user to ${page.tenant}`, "Add", submit,
    field("Name", input("name", { required: true, pattern: "\\s*[^.\\s].*" })), passwordFields(), !operators && rightsField());
  if (added) await done(directory, "Added.");
}

/** @type {(directory: Directory, user: User) => Promise<void>} */
async function editRights(directory, { name, rights }) {
  const warning = name === directory.me && h("p.callout.warn", "These are your own rights. Without @admin, you cannot change them back.");
  const saved = await askFor(`The rights of ${name}`, "Save", ({ rights }) => directory.api.patch(name, { rights }), warning, rightsField(rights));
  if (saved) await done(directory, "Rights saved. They apply at once.");
}

/** @type {(directory: Directory, user: User) => Promise<void>} */
async function setPassword(directory, { name }) {
  const saved = await askFor(`A new password for ${name}`, "Save", (values) => directory.api.patch(name, { password: passwordOf(values) }),
    passwordFields(), h("p", `This logs ${name === directory.me ? "you" : name} out everywhere.`));
  if (saved) await done(directory, "Password changed.");
}

/** @type {(directory: Directory, user: User) => Promise<void>} */
async function remove(directory, { name, sso }) {
  const effect = name === directory.me ? h("p.callout.warn", "This is your own login. It ends at once.") : h("p", "Their logins end at once.");
  const again = sso && h("p", "They can log in again for as long as the provider has them in a group with rights.");
  if (!(await ask(`Remove ${name}?`, "Remove", effect, again))) return;
  await (directory.operators ? directory.api.delete(name) : directory.page.api.delete(["users", name]));
  await done(directory, "Removed.");
}
