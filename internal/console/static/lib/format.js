// Numbers, sizes and times as people read them.

import { h } from "./dom.js";

/** @typedef {string | number | Date} Time */

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/**
 * @param {number} n
 * @param {string} noun in the singular
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * @template T
 * @param {T[]} list
 * @param {(item: T) => number} of
 */
export const sum = (list, of = Number) => list.reduce((total, item) => total + of(item), 0);

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/**
 * explain returns what was thrown as a sentence.
 * @param {unknown} error
 */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${number(Math.round(ms / 100) / 10)} s`);

/** @param {Time} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {Time} time */
export const stamp = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

const relative = new Intl.RelativeTimeFormat("en");

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const units = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** @param {Time} time */
function distance(time) {
  const seconds = (new Date(time).getTime() - Date.now()) / 1000;
  for (const [unit, size] of units) {
    if (Math.abs(seconds) >= size) return relative.format(Math.round(seconds / size), unit);
  }
  return seconds > 5 ? "within a minute" : "just now";
}

/**
 * when says how far off a time is, and gives the time itself on hover.
 * @param {string} time
 */
export const when = (time) => h("time.relative", { datetime: time, title: stamp(time) }, distance(time));

export function refreshTimes() {
  for (const element of document.querySelectorAll("time")) {
    if (!element.matches(".relative")) continue;
    const text = distance(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}
