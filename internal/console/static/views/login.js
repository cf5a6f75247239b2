import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, field, form, input, later, problem } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * gate is the frame of the views that come before a login.
 * @param {Child[]} content
 */
export const gate = (...content) => h("main.gate", h("h1.brand", h("img", { src: "icon.svg", alt: "" }), "Strait"), content);

/**
 * @param {() => Promise<void>} loggedIn
 * @param {unknown} [why] the last login no longer works
 */
export default function login(loggedIn, why) {
  /** @param {Record<string, string>} credentials */
  async function submit(credentials) {
    await client().post("login", credentials);
    await loggedIn();
  }
  return gate(
    why !== undefined && h("", problem(why)),
    form(".card.stack", submit,
      field("User", input("username", { required: true, autocomplete: "username" })),
      field("Password", input("password", { required: true, type: "password", autocomplete: "current-password" })),
      h("button.primary", "Log in")),
    later(client().get("sso").catch(() => ({})), offerProviders),
    h("p.muted", "The first login is made on the master, with ", h("code", "master user add"), "."));
}

/** operators stands for the host's operators in the place of a tenant. */
const operators = "_operators";

/** @param {{tenants?: boolean, operators?: boolean}} offer who has a login provider */
function offerProviders(offer) {
  const [, linked] = location.hash.split(/[/?]/);
  const asOperator = offer.operators && action("", "Single sign-on as an operator", () => goToProvider(operators), { id: "sso-operator" });
  if (!offer.tenants) return asOperator && h(".card.stack", asOperator);
  return form(".card.stack", ({ tenant }) => goToProvider(tenant.trim()),
    field("Tenant", input("tenant", { value: linked || localStorage.ssoTenant, autocomplete: "organization" })),
    h("button", { id: "sso" }, "Single sign-on"),
    asOperator);
}

/**
 * goToProvider begins a login. Its secret stays in this tab, so no link from elsewhere can log the tab in as somebody else.
 * @param {string} tenant
 */
async function goToProvider(tenant) {
  const flow = await client().post(["sso", "begin"], { tenant });
  if (new URL(flow.console).origin !== location.origin) throw new Error(`single sign-on works only at ${flow.console}`);
  if (tenant !== operators) localStorage.ssoTenant = tenant;
  sessionStorage.sso = JSON.stringify({ secret: flow.secret, address: location.hash });
  location.assign(flow.url);
}
