// The parts that views are built from. A tone is good, bad, warn, info or quiet.

import { fill, h } from "./dom.js";
import { number, sentence } from "./format.js";

export const heading = (title, subtitle, ...actions) =>
  h("header.heading", h("", h("h1", { tabindex: -1 }, title), subtitle && h("p", subtitle)), h(".actions", actions));

export const card = (title, aside, ...body) => h("section.card", title && h("header", h("h2", title), h(".aside", aside)), body);

export const status = (tone, text) => h(`span.status.${tone}`, text);

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** fingerprint wraps only after each eight bytes, so that it is easy to compare. */
export const fingerprint = (text) => h("span.fingerprint", text.match(/.{1,24}/g).map((part) => h("span", part)));

export const empty = (title, ...hint) => h(".empty", h("strong", title), h("p", hint));

export const problem = (error) => h("p.callout.bad", { role: "alert" }, sentence(error.message));

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

export const input = (name, attributes) =>
  h("input", { id: name, name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** select takes its options as [value, label]. */
export const select = (name, options, chosen, attributes) =>
  h("select", { id: name, name, ...attributes },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** facts lists [name, value] pairs. */
export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

/** table takes its columns as [title, cell, classes]. At phone width, a row becomes a block with the titles as labels. */
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  const cells = (row) => shown.map(([title, cell, classes = ""]) => h(`td${classes}`, { "data-label": title }, cell(row)));
  return h("table",
    h("thead", h("tr", shown.map(([title, , classes = ""]) => h(`th${classes}`, { scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr", cells(row)))));
}

/** tabs are links that set one parameter of the page. Each is [value, label, count], and the first is the default. */
export function tabs(page, parameter, choices) {
  const chosen = page.query[parameter] ?? choices[0][0];
  return h("nav.tabs", { "aria-label": "Filter" }, choices.filter(Boolean).map(([value, label, n]) =>
    h("a", { id: `${parameter}-${value}`, href: page.vary({ [parameter]: value, offset: 0 }), "aria-current": value === chosen && "true" },
      label, n !== undefined && h("span", number(n)))));
}

export const pageSize = 50;

export const offsetOf = (page) => Math.max(0, parseInt(page.query.offset, 10) || 0);

/** onePage cuts a list that the master sends whole. */
export const onePage = (page, rows) => rows.slice(offsetOf(page), offsetOf(page) + pageSize);

export function pager(page, total) {
  const offset = offsetOf(page);
  if (offset === 0 && total <= pageSize) return null;
  const step = (id, label, to, possible) => h("a.button", { id, href: possible && page.vary({ offset: to }) }, label);
  return h("nav.pager", { "aria-label": "Pages" },
    h("span", `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + pageSize, total))} of ${number(total)}`),
    step("previous", "Previous", Math.max(0, offset - pageSize), offset > 0),
    step("next", "Next", offset + pageSize, offset + pageSize < total));
}

/** later holds the place of something slow, so that the rest of a view need not wait for it, nor fail with it. */
export function later(promise, draw) {
  const place = h("", h("p.loading", "Loading…"));
  promise.then(draw).catch(problem).then((content) => fill(place, content));
  return place;
}

/** form gives its values to submit, one submission at a time, and shows what went wrong. */
export function form(selector, submit, ...controls) {
  const trouble = h(".trouble");
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      fill(trouble);
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      fill(trouble, problem(error));
    } finally {
      element.ariaBusy = null;
    }
  }
  const element = h(`form${selector}`, { onsubmit }, controls, trouble);
  return element;
}

/** action is a button that reports its failure. */
export const action = (selector, label, act, attributes) =>
  h(`button${selector}`, { type: "button", onclick: () => act().catch((error) => notify(sentence(error.message), "bad")), ...attributes }, label);

export function notify(text, tone = "good") {
  const notice = h("p", status(tone, text));
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), tone === "good" ? 4000 : 10000);
}

/** ask resolves to whether the user agreed. The focus starts on Cancel. */
export function ask(question, verb, ...details) {
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("form", { method: "dialog" },
    h("h2", { id: "question" }, question), details,
    h(".actions", h("button", { autofocus: true }, "Cancel"), h("button.primary", { value: "yes" }, verb))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

/** meter draws [tone, count] pairs as shares of one bar. The figures must also be given in words. */
export const meter = (parts) =>
  h(".meter", { "aria-hidden": "true" }, parts.filter(([, n]) => n > 0).map(([tone, n]) => h(`span.${tone}`, { "--share": n })));
