import { client } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form, input } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * gate is the frame of the views that come before a login.
 * @param {Child[]} content
 */
export const gate = (...content) => h("main.gate", h("h1.brand", h("img", { src: "icon.svg", alt: "" }), "Strait"), content);

/** @param {() => Promise<void>} loggedIn */
export default function login(loggedIn) {
  /** @param {Record<string, string>} credentials */
  async function submit(credentials) {
    await client().post("login", credentials);
    await loggedIn();
  }
  return gate(
    form(".card.stack", submit,
      field("User", input("username", { required: true, autocomplete: "username" })),
      field("Password", input("password", { required: true, type: "password", autocomplete: "current-password" })),
      h("button.primary", "Log in")),
    h("p.muted", "The first login is made on the master, with ", h("code", "master user add"), "."));
}
