import { client } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { copyButton, problem } from "../lib/widgets.js";
import { gate } from "./login.js";

/**
 * sso takes a login provider's answer, which is #sso/TENANT?QUERY. It finishes the login if this tab began it, and
 * otherwise shows the answer for the terminal that did.
 * @param {() => Promise<void>} loggedIn
 */
export default function sso(loggedIn) {
  const answer = location.hash.slice(1);
  const flow = JSON.parse(sessionStorage.sso ?? "null");
  delete sessionStorage.sso;
  history.replaceState(null, "", location.pathname + (flow?.address ?? "")); // which takes the code out of the history
  if (!flow) return forTerminal(answer);

  const card = h(".card.stack", h("p", { role: "status" }, "Logging in…"));
  client().post(["sso", "finish"], { secret: flow.secret, answer }).then(loggedIn,
    (error) => fill(card, problem(error), h("button", { id: "back", onclick: () => location.reload() }, "Back")));
  return gate(card);
}

/** @param {string} answer */
function forTerminal(answer) {
  const text = h("code.answer", { id: "answer" }, answer);
  return gate(
    h(".card.stack",
      h("p", "Paste this into the terminal in which you ran ", h("code", "master user login --sso"), "."),
      text,
      copyButton(text),
      h("p.callout.warn", "Give it to nobody else, since it would log them in as you.")),
    h("p.muted", "If you began in no terminal, ", h("a", { href: "./" }, "log in again"), "."));
}
