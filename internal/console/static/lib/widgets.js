// The parts that views are built from.

import { fill, h, keep } from "./dom.js";
import { explain, number, sum } from "./format.js";

/** @import { Query } from "./api.js" */
/** @import { Attributes, Child } from "./dom.js" */
/** @import { Page } from "./page.js" */

/** @typedef {"good" | "bad" | "warn" | "info" | "quiet"} Tone */
/** @typedef {false | null | undefined | "" | 0} Absent What `condition && item` leaves in a list. */
/** @typedef {(values: Record<string, string>) => unknown} Submit */
/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, classes?: string] | Absent} Column
 */

/**
 * @template T
 * @param {(T | Absent)[]} list
 */
const present = (list) => /** @type {T[]} */ (list.filter(Boolean));

// Text and layout

/**
 * @param {Child} title
 * @param {Child} [subtitle]
 * @param {Child[]} actions
 */
export const heading = (title, subtitle, ...actions) => h("header.heading",
  h("", h("h1", { tabindex: -1 }, title), subtitle && h("p", subtitle)),
  h(".actions", actions));

/**
 * @param {Child} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export const card = (title, aside, ...body) => h("section.card", title && h("header", h("h2", title), h(".aside", aside)), body);

/** @type {(tone: Tone, text: Child) => HTMLElement} */
export const status = (tone, text) => h(`span.status.${tone}`, text);

/** @type {(tone: Tone, text: Child) => HTMLElement} */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/**
 * fingerprint wraps only after each eight bytes, so that it is easy to compare.
 * @param {string} text
 */
export const fingerprint = (text) => h("span.fingerprint", text.match(/.{1,24}/g)?.map((part) => h("span", part)));

/** @type {(title: Child, ...hint: Child[]) => HTMLElement} */
export const empty = (title, ...hint) => h(".empty", h("strong", title), h("p", hint));

/** @param {unknown} error */
export const problem = (error) => h("p.callout.bad", { role: "alert" }, explain(error));

/** @param {([name: Child, value: Child] | Absent)[]} pairs */
export const facts = (pairs) => h("dl.facts", present(pairs).map(([name, value]) => [h("dt", name), h("dd", value)]));

/**
 * meter draws counts as shares of one bar. The figures must also be given in words.
 * @param {[tone: Tone, count: number][]} parts
 */
export const meter = (parts) =>
  h(".meter", { "aria-hidden": "true" }, parts.map(([tone, n]) => n > 0 && h(`span.${tone}`, { "--share": n })));

/**
 * later holds the place of something slow, so that the rest of a view need not wait for it, nor fail with it.
 * @template T
 * @param {Promise<T>} promise
 * @param {(result: T) => Child} draw
 */
export function later(promise, draw) {
  const place = h("", h("p.loading", "Loading…"));
  promise.then(draw).catch(problem).then((content) => fill(place, content));
  return place;
}

// Lists

/**
 * table draws rows. Where it is too narrow for its columns, each row becomes a block with the titles as labels.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} [keyOf] tells rows apart when they are refreshed; by default the first cell's text does
 */
export function table(columns, rows, keyOf) {
  const shown = present(columns);
  const titles = shown.map(([title, , classes = ""]) => h(`th${classes}`, { scope: "col" }, title));
  const body = rows.map((row) => {
    const cells = shown.map(([title, cell, classes = ""]) => h(`td${classes}`, { "data-label": title }, cell(row)));
    return h("tr", { "data-key": keyOf?.(row) ?? cells[0].textContent }, cells);
  });
  const width = sum(shown, ([, , classes = ""]) => (classes.includes(".wide") ? 3 : 1)); // a column of sentences needs the room of three
  return h(".table", { "--columns": width }, h("table", h("thead", h("tr", titles)), h("tbody", body)));
}

/**
 * tabs are links that set one parameter of the page. The first is the default.
 * @param {Page} page
 * @param {string} parameter
 * @param {([value: string, label: string, count?: number] | Absent)[]} choices
 * @param {Query} [reset] the parameters that say which page of a list is shown, as they are on its first
 */
export function tabs(page, parameter, choices, reset = { offset: 0 }) {
  const shown = present(choices);
  const chosen = page.query[parameter] ?? shown[0][0];
  return h("nav.tabs", { "aria-label": "Filter" }, shown.map(([value, label, n]) => h("a",
    { id: `${parameter}-${value}`, href: page.vary({ [parameter]: value, ...reset }), "aria-current": value === chosen && "true" },
    label, n !== undefined && h("span", number(n)))));
}

export const pageSize = 50;

/**
 * offsetOf returns where the page of a list starts. If the list has shrunk to end before that, its last page is meant.
 * @param {Page} page
 * @param {number} total
 */
export function offsetOf(page, total = Infinity) {
  const asked = Math.max(0, parseInt(page.query.offset, 10) || 0);
  return asked < total ? asked : Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;
}

/**
 * loadPage gets one page of a list that the master cuts.
 * @template {{total: number}} T
 * @param {Page} page
 * @param {(offset: number) => Promise<T>} load
 */
export async function loadPage(page, load) {
  const found = await load(offsetOf(page));
  const offset = offsetOf(page, found.total);
  return offset === offsetOf(page) ? found : load(offset);
}

/**
 * onePage cuts a list that the master sends whole.
 * @template Row
 * @param {Page} page
 * @param {Row[]} rows
 */
export const onePage = (page, rows) => rows.slice(offsetOf(page, rows.length)).slice(0, pageSize);

/**
 * @param {Page} page
 * @param {number} total
 */
export function pager(page, total) {
  const offset = offsetOf(page, total);
  if (offset === 0 && total <= pageSize) return null;
  const end = offset + pageSize;
  return h("nav.pager", { "aria-label": "Pages" },
    h("span", `${number(Math.min(offset + 1, total))}–${number(Math.min(end, total))} of ${number(total)}`),
    h("a.button", { id: "previous", href: offset > 0 && page.vary({ offset: Math.max(0, offset - pageSize) }) }, "Previous"),
    h("a.button", { id: "next", href: end < total && page.vary({ offset: end }) }, "Next"));
}

// Forms and buttons

const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** @type {(label: Child, control: Child, hint?: Child) => HTMLElement} */
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** @type {(label: Child, box: HTMLInputElement, hint?: Child) => HTMLElement} */
export const checkbox = (label, box, hint) => h("label.checkbox", box, h("span", label, hint && h("small", hint)));

/** @type {(name: string, attributes?: Attributes) => HTMLInputElement} */
export const input = (name, attributes) => h("input", { id: name, name, ...verbatim, ...attributes });

/** @type {(name: string, text?: string, attributes?: Attributes) => HTMLTextAreaElement} */
export const textarea = (name, text, attributes) => h("textarea", { id: name, name, ...verbatim, ...attributes }, text);

/**
 * @param {string} name
 * @param {string[][]} options each a value and its label
 * @param {string} [chosen]
 * @param {Attributes} [attributes]
 */
export const select = (name, options, chosen, attributes) => h("select", { id: name, name, ...attributes },
  options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** @param {HTMLFormElement} element */
export const valuesOf = (element) => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(element)));

/**
 * whileBusy does an element's work, unless that is already under way.
 * @param {Element} element
 * @param {() => unknown} work
 * @param {(error: unknown) => void} report is not told of a question that ended because the user left the view
 */
async function whileBusy(element, work, report) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "AbortError")) report(error);
  } finally {
    element.removeAttribute("aria-busy");
  }
}

/**
 * form gives its values to submit, one submission at a time, and shows what went wrong.
 * @param {string} classes
 * @param {Submit} submit
 * @param {Child[]} controls
 */
export function form(classes, submit, ...controls) {
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function onsubmit(event) {
    event.preventDefault();
    const element = event.currentTarget;
    const trouble = /** @type {Element} */ (element.querySelector(":scope > .trouble"));
    fill(trouble);
    whileBusy(element, () => submit(valuesOf(element)), (error) => {
      if (element.isConnected) fill(trouble, problem(error));
      else notify(explain(error), "bad");
    });
  }
  const trouble = keep("trouble", () => h(".trouble"));
  return /** @type {HTMLFormElement} */ (h(`form${classes}`, { onsubmit }, controls, trouble));
}

/**
 * action is a button that acts once at a time, and reports its failure.
 * @param {string} classes
 * @param {Child} label
 * @param {() => unknown} act
 * @param {Attributes} [attributes]
 */
export function action(classes, label, act, attributes) {
  /** @param {{currentTarget: Element}} event */
  const onclick = (event) => whileBusy(event.currentTarget, act, (error) => notify(explain(error), "bad"));
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, label);
}

/**
 * copyButton copies an element's text. Over plain HTTP a browser has no navigator.clipboard, but copies a selection.
 * @param {Element} source
 */
export const copyButton = (source) => action("", "Copy", async () => {
  getSelection()?.selectAllChildren(source);
  if (!document.execCommand("copy")) throw new Error("the browser does not let this page copy; the text is selected, so press Ctrl+C");
  notify("Copied.");
}, { id: "copy" });

// Notices and dialogs

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function notify(text, tone = "good") {
  const notice = h("p", status(tone, text));
  document.getElementById("notices")?.append(notice);
  setTimeout(() => notice.remove(), tone === "good" ? 4000 : 10000);
}

/**
 * ask resolves to whether the user agreed. The focus starts on Cancel.
 * @param {string} question
 * @param {string} verb
 * @param {Child[]} details
 */
export const ask = (question, verb, ...details) => askFor(question, verb, () => {}, details);

/**
 * askFor shows a form in a dialog until submit succeeds, and resolves to whether it did.
 * @param {string} title
 * @param {string} verb
 * @param {Submit} submit
 * @param {Child[]} controls
 * @returns {Promise<boolean>}
 */
export function askFor(title, verb, submit, ...controls) {
  const dialog = h("dialog", { "aria-labelledby": "question" });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");

  /** @param {Record<string, string>} values */
  async function agree(values) {
    await submit(values);
    dialog.close("yes");
  }

  fill(dialog, form("", agree, h("h2", { id: "question" }, title), controls, h(".actions", cancel, h("button.primary", verb))));
  cancel.autofocus = !dialog.querySelector("input, select, textarea");
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

/** closeDialogs cancels every open question, which belongs to the view that asked it. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
