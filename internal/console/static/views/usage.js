import { h } from "../lib/dom.js";
import { bytes, count, number } from "../lib/format.js";
import { card, heading, meter, status, table } from "../lib/widgets.js";

/** @import { Page } from "../lib/page.js" */
/** @import { Column } from "../lib/widgets.js" */

/** @typedef {{key: string, max: number, bytes: boolean, used?: number}} Limit A max of 0 is no limit. */
/** @typedef {{minions: number, connected: number, jobs: number, limits: Limit[]}} Report */

/** nearlyFull is the share of a limit from which it is pointed out. */
const nearlyFull = 0.8;

/** @param {Page} page */
export default function usage(page) {
  return page.live(10000, () => page.api.get("usage"), (/** @type {Report} */ report) => [
    heading("Usage", `${count(report.minions, "minion")} and ${count(report.jobs, "stored job")}. Only the host can change a limit.`),
    drawLimits(report.limits),
  ]);
}

/**
 * @param {Limit[]} limits
 * @param {Column<Limit>} [change] a last column
 */
export function drawLimits(limits, change) {
  /** @type {Column<Limit>} */
  const key = ["Key", (limit) => h("span.mono", limit.key), ".lead"];
  /** @type {Column<Limit>} */
  const most = ["Limit", (limit) => (limit.max ? amount(limit, limit.max) : "None"), ".figure"];
  return [
    card("In use", null, table([
      key, ["Used", (limit) => amount(limit, limit.used ?? 0), ".figure"], most, ["Share", drawShare], change,
    ], limits.filter((limit) => limit.used !== undefined))),
    card("Other limits", null, table([key, most, change], limits.filter((limit) => limit.used === undefined))),
  ];
}

/** @type {(limit: Limit, n: number) => string} */
export const amount = (limit, n) => (limit.bytes ? bytes(n) : number(n));

/** @param {Limit} limit */
function drawShare({ max, used = 0 }) {
  if (!max) return null;
  const share = used / max;
  const tone = share >= 1 ? "bad" : share >= nearlyFull ? "warn" : "good";
  return h(".share", status(tone, `${Math.floor(share * 100)}%`), meter([[tone, share * 100], ["quiet", 100 - share * 100]]));
}
