import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { address } from "../lib/page.js";
import { field, form, input } from "../lib/widgets.js";
import { gate } from "./login.js";
import { passwordFields, passwordOf } from "./users.js";

/**
 * welcome lets the holder of a one-time link, which ends in #welcome/TENANT/SECRET, become an administrator.
 * @param {() => Promise<void>} loggedIn
 */
export default function welcome(loggedIn) {
  const [, tenant = "", secret = ""] = location.hash.split("/");
  /** @param {Record<string, string>} values */
  async function submit(values) {
    await client().post("welcome", { tenant, secret, username: values.username.trim(), password: passwordOf(values) });
    history.replaceState(null, "", address(tenant));
    await loggedIn();
  }
  return gate(
    form(".card.stack", submit,
      h("p", "Choose your login. It will be an administrator of ", h("strong", tenant), "."),
      field("User", input("username", { required: true, autocomplete: "username" })),
      passwordFields(),
      h("button.primary", "Create the login")),
    h("p.muted", "This link works once. ", h("a", { href: address(tenant) }, "Log in"), " if you have already used it."));
}
