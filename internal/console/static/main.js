// The console's frame: the login, the navigation, and the choice of a view.

import { client } from "./lib/api.js";
import { fill, h, icon } from "./lib/dom.js";
import { refreshTimes, sentence } from "./lib/format.js";
import { address, Page } from "./lib/page.js";
import { action, card, empty, heading, select } from "./lib/widgets.js";
import audit from "./views/audit.js";
import job from "./views/job.js";
import jobs from "./views/jobs.js";
import keys from "./views/keys.js";
import login from "./views/login.js";
import minion from "./views/minion.js";
import minions from "./views/minions.js";
import overview from "./views/overview.js";
import run from "./views/run.js";
import tenants from "./views/tenants.js";
import tokens from "./views/tokens.js";

// A section is offered only to a user who has what it needs. The master checks again, at every request.
const sections = new Map(Object.entries({
  overview: { title: "Overview", view: overview },
  minions: { title: "Minions", view: minions, one: minion },
  run: { title: "Run", view: run, needs: "run" },
  jobs: { title: "Jobs", view: jobs, one: job, needs: "jobs" },
  keys: { title: "Keys", view: keys, needs: "keys" },
  tokens: { title: "Join tokens", view: tokens, needs: "tokens" },
  audit: { title: "Audit log", view: audit, needs: "audit" },
  tenants: { title: "Tenants", view: tenants, needs: "host" },
}));

const app = document.getElementById("app");
const sidebar = h("header.sidebar");
const main = h("main", { tabindex: -1 });
let session = null;
let current = null;

const offered = ({ needs }) => !needs || session.may[needs];

function drawSidebar(page) {
  const switchTenant = (event) => page.go(address([event.target.value, page.view === "tenants" ? "overview" : page.view]));
  fill(sidebar,
    h("button.skip", { onclick: () => main.focus() }, "Skip to content"),
    h(".brand", h("img", { src: "icon.svg", alt: "" }), "Strait"),
    session.tenants.length > 1
      ? select("tenant", session.tenants.map((name) => [name, name]), page.tenant, { class: "tenant", "aria-label": "Tenant", onchange: switchTenant })
      : h(".tenant", session.tenants[0]),
    h("nav", { "aria-label": "Sections" }, [...sections].filter(([, section]) => offered(section)).map(([name, { title }]) =>
      h("a", { id: `to-${name}`, href: page.link(name), "aria-current": name === page.view && "page" }, icon(name), title))),
    h("footer", h("span.clip", session.name),
      h("button.plain", { id: "theme", onclick: switchTheme }, "Theme"), action(".plain", "Log out", logOut, { id: "logout" })));
  sidebar.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

async function content(page, section) {
  try {
    if (!section) throw new Error("there is no such page");
    if (!offered(section)) throw new Error("your rights do not include this page");
    return await ((page.id && section.one) || section.view)(page);
  } catch (error) {
    return [heading(section?.title ?? "Not found"), card(null, null, failure(error, () => page.redraw()))];
  }
}

const failure = (error, retry) =>
  h("", { role: "alert" }, empty("This could not be shown", sentence(error.message), h("button", { onclick: retry }, "Try again")));

async function show() {
  if (!session) return;
  const previous = current;
  const page = (current = new Page(session, location.hash));
  const section = sections.get(page.view);
  previous?.leave();
  drawSidebar(page);
  main.ariaBusy = "true";
  const drawn = await content(page, section);
  if (page !== current) return;
  fill(main, drawn);
  main.ariaBusy = null;
  document.body.classList.remove("stale");
  document.title = [page.id, section?.title, page.tenant, "Strait"].filter(Boolean).join(" · ");
  const arrived = previous?.view !== page.view || previous.id !== page.id;
  if (arrived || previous.query.offset !== page.query.offset) scrollTo(0, 0);
  if (arrived || document.activeElement === document.body) {
    (main.querySelector("[data-focus]") ?? main.querySelector("h1")).focus({ preventScroll: true });
  }
}

async function start() {
  current?.leave();
  session = current = null;
  try {
    session = await client().get("abilities");
  } catch (error) {
    document.title = "Strait";
    fill(app, error.status === 401 ? login(start) : h("main.gate", failure(error, start)));
    app.querySelector("input")?.focus();
    return;
  }
  fill(app, sidebar, fill(main), h("p.offline", { role: "alert" }, "The master does not answer. What you see may be out of date."));
  await show();
}

async function logOut() {
  await client().post("logout");
  history.replaceState(null, "", location.pathname);
  await start();
}

/** switchTheme goes against the system's choice, or back to following it. */
function switchTheme() {
  if (localStorage.theme) delete localStorage.theme;
  else localStorage.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

function focusSearch(event) {
  const box = main.querySelector("input");
  if (event.key !== "/" || !box || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  box.focus();
}

addEventListener("hashchange", show);
addEventListener("loggedout", () => session && start());
addEventListener("keydown", focusSearch);
setInterval(refreshTimes, 30000);
applyTheme();
start();
