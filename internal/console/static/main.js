// The console's frame: the login, the navigation, and the choice of a view.

import { client, expectUser, refused } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { explain, refreshTimes } from "./lib/format.js";
import { icon } from "./lib/icons.js";
import { address, Page, userOf } from "./lib/page.js";
import { action, card, closeDialogs, empty, heading, notify, select } from "./lib/widgets.js";
import audit from "./views/audit.js";
import job from "./views/job.js";
import jobs from "./views/jobs.js";
import keys from "./views/keys.js";
import login from "./views/login.js";
import minion from "./views/minion.js";
import minions from "./views/minions.js";
import overview from "./views/overview.js";
import reactors from "./views/reactors.js";
import run from "./views/run.js";
import settings from "./views/settings.js";
import sso from "./views/sso.js";
import states from "./views/states.js";
import tenant from "./views/tenant.js";
import tenants from "./views/tenants.js";
import tokens from "./views/tokens.js";
import trees from "./views/trees.js";
import usage from "./views/usage.js";
import users from "./views/users.js";
import welcome from "./views/welcome.js";

/** @import { Child } from "./lib/dom.js" */
/** @import { Session } from "./lib/page.js" */

/** @typedef {(page: Page) => Child | Promise<Child>} View */
/**
 * @typedef {object} Section
 * @property {string} title
 * @property {View} view
 * @property {View} [one] the view of an address that has an id
 * @property {string} [needs] the ability without which it is not offered; the master checks again, at every request
 */

/** @type {Record<string, Section>} */
const sections = {
  overview: { title: "Overview", view: overview },
  minions: { title: "Minions", view: minions, one: minion },
  states: { title: "States", view: states, needs: "states" },
  run: { title: "Run", view: run, needs: "run" },
  jobs: { title: "Jobs", view: jobs, one: job, needs: "jobs" },
  reactors: { title: "Reactors", view: reactors, needs: "users" }, // which is @admin
  trees: { title: "Trees", view: trees, needs: "trees" },
  keys: { title: "Keys", view: keys, needs: "keys" },
  tokens: { title: "Join tokens", view: tokens, needs: "tokens" },
  users: { title: "Users", view: users, needs: "users" },
  settings: { title: "Settings", view: settings, needs: "settings" },
  audit: { title: "Audit log", view: audit, needs: "audit" },
  usage: { title: "Usage", view: usage },
  tenants: { title: "Tenants", view: tenants, one: tenant, needs: "host" },
};

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const sidebar = h("header.sidebar");
const main = h("main", { tabindex: -1 });
const offline = h("p.offline", { role: "alert" }, "The master does not answer. What you see may be out of date.");

/** Each tab tells the others when it logs in or out, since they share the cookie. */
const otherTabs = new BroadcastChannel("login");

/** @type {Session | null} */
let session = null;

/** @type {Page | null} */
let current = null;

/** navigations counts the calls of start and navigate, so that one that was overtaken can give up. */
let navigations = 0;

// The login

/** start finds out who is logged in, and shows either the login form or the view that the address names. */
async function start() {
  const turn = leave();
  const before = session;
  session = current = null;
  expectUser("");
  const gate = gateAtAddress();
  if (gate) return showGate(gate(loggedIn));
  try {
    /** @type {Session} */
    const found = await client().get("abilities");
    if (turn !== navigations) return;
    if (before && userOf(before) !== userOf(found)) notify(`This browser is now logged in as ${found.name}.`, "warn");
    session = found;
  } catch (error) {
    if (turn === navigations) showGate(gateAfter(error));
    return;
  }
  expectUser(userOf(session));
  fill(app, sidebar, fill(main), offline);
  await show(session);
}

/** gateAtAddress returns the view for an address that logs somebody in, whoever is logged in already. */
function gateAtAddress() {
  if (location.hash.startsWith("#sso/")) return sso;
  return location.hash.startsWith("#welcome/") ? welcome : undefined;
}

/**
 * gateAfter returns the view for whatever kept the master from saying who is logged in. If that was the user's login
 * provider, it says so, and still offers another login.
 * @param {unknown} error
 */
function gateAfter(error) {
  if (explain(error).includes("login provider")) return login(loggedIn, error);
  return refused(error, 401) ? login(loggedIn) : h("main.gate", failure(error, start));
}

/** @param {HTMLElement} gate */
function showGate(gate) {
  document.title = "Strait";
  fill(app, gate);
  app.querySelector("input")?.focus();
}

function loggedIn() {
  otherTabs.postMessage("in");
  return start();
}

async function logOut() {
  await client().post("logout");
  otherTabs.postMessage("out");
  history.replaceState(null, "", location.pathname);
  await loggedOut();
}

function loggedOut() {
  sessionStorage.clear(); // which has the drafts
  return start();
}

// The views

/** leave ends the current view, and returns the number of the navigation that follows. */
function leave() {
  current?.leave();
  closeDialogs();
  return ++navigations;
}

/** navigate first asks again for the user's tenants and rights, which may have changed since the login. */
async function navigate() {
  if (!session || gateAtAddress()) return start();
  const known = session;
  const turn = leave();
  main.ariaBusy = "true";
  /** @type {Session} */
  const fresh = await client().get("abilities").catch(() => known); // the view will meet the same failure, and show it
  if (turn !== navigations) return;
  session = fresh;
  await show(fresh);
}

/** @param {Session} session */
async function show(session) {
  const previous = current;
  const page = new Page(session, location.hash);
  const section = Object.hasOwn(sections, page.view) ? sections[page.view] : undefined;
  current = page;
  drawSidebar(page);
  if (previous?.tenant !== page.tenant) fill(main); // or one tenant's buttons would stand beside another's name
  const drawn = await content(page, section);
  if (page.signal.aborted) return;
  fill(main, drawn);
  main.ariaBusy = null;
  document.body.classList.remove("stale");
  document.title = [page.id, section?.title, page.tenant, "Strait"].filter(Boolean).join(" · ");

  const arrived = previous?.view !== page.view || previous.id !== page.id;
  if (arrived || previous.query.offset !== page.query.offset) scrollTo(0, 0);
  if (arrived || document.activeElement === document.body) {
    const first = main.querySelector("[data-focus]") ?? main.querySelector("h1");
    if (first instanceof HTMLElement) first.focus({ preventScroll: true });
  }
}

/**
 * @param {Page} page
 * @param {Section} [section]
 */
async function content(page, section) {
  if (page.unknownTenant) return drawUnknownTenant(page);
  try {
    if (!section) throw new Error("there is no such page");
    if (!offered(page, section)) throw new Error("your rights do not include this page");
    const view = (page.id && section.one) || section.view;
    return await view(page);
  } catch (error) {
    return [heading(section?.title ?? "Not found"), card(null, null, failure(error, () => page.redraw()))];
  }
}

/** @type {(page: Page, section: Section) => boolean} */
const offered = (page, { needs }) => !needs || page.may[needs];

/** @type {(error: unknown, retry: () => unknown) => HTMLElement} */
const failure = (error, retry) =>
  h("", { role: "alert" }, empty("This could not be shown", explain(error), h("button", { onclick: retry }, "Try again")));

/** @param {Page} page */
function drawUnknownTenant({ unknownTenant, tenant, session, may }) {
  const why = may.host ? "This master serves no tenant of that name." : `You are logged in to ${tenant}, as ${session.name}.`;
  const home = h("a.button", { id: "home", href: "#/" }, session.tenants.length ? `Go to ${tenant}` : "Go to the tenants");
  return [heading("Another tenant"), card(null, null, empty(`This link is for the tenant ${unknownTenant}`, why, home))];
}

/** @param {Page} page */
function drawSidebar(page) {
  const links = Object.entries(sections).map(([name, section]) => offered(page, section) &&
    h("a", { id: `to-${name}`, href: page.link(name), "aria-current": name === page.view && "page" }, icon(name), section.title));
  fill(sidebar,
    h("button.skip", { onclick: () => main.focus() }, "Skip to content"),
    h(".brand", h("img", { src: "icon.svg", alt: "" }), "Strait"),
    drawTenant(page),
    h("nav", { "aria-label": "Sections" }, links),
    h("footer",
      h("span.clip", { id: "whoami" }, page.session.name),
      h("button.plain", { id: "theme", onclick: switchTheme }, "Theme"),
      action(".plain", "Log out", logOut, { id: "logout" })));
  sidebar.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** @param {Page} page */
function drawTenant({ session, tenant, view }) {
  if (session.tenants.length < 2) return h(".tenant.clip", session.tenants[0]);
  const choice = select("tenant", session.tenants.map((name) => [name, name]), tenant, { class: "tenant", "aria-label": "Tenant" });
  choice.addEventListener("change", () => (location.hash = address([choice.value, view === "tenants" ? "overview" : view])));
  return choice;
}

// The theme and the keyboard

/** switchTheme goes against the system's choice, or back to following it. */
function switchTheme() {
  if (localStorage.theme) delete localStorage.theme;
  else localStorage.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const box = main.querySelector("input");
  if (event.key !== "/" || !box || document.activeElement?.matches("input, select, textarea")) return;
  event.preventDefault();
  box.focus();
}

addEventListener("hashchange", navigate);
addEventListener("unauthorized", () => session && start());
addEventListener("keydown", focusSearch);
otherTabs.addEventListener("message", ({ data }) => (data === "out" ? loggedOut() : start()));
document.addEventListener("visibilitychange", () => document.hidden || current?.refresh());
setInterval(refreshTimes, 30000);
applyTheme();
start();
