import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const sum = (list, of = (n) => n) => list.reduce((total, item) => total + of(item), 0);

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${number(Math.round(ms / 100) / 10)} s`);

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const stamp = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

const relative = new Intl.RelativeTimeFormat("en");
const units = [["day", 86400], ["hour", 3600], ["minute", 60]];

function distance(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (unit) return relative.format(Math.round(seconds / size), unit);
  return seconds > 5 ? "within a minute" : "just now";
}

/** when says how far off a time is, and gives the time itself on hover. */
export const when = (time) => h("time.relative", { datetime: time, title: stamp(time) }, distance(time));

export function refreshTimes() {
  for (const element of document.querySelectorAll("time.relative")) element.textContent = distance(element.dateTime);
}
