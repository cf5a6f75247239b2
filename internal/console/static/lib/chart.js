import { h } from "./dom.js";
import { clock, number, sum } from "./format.js";

/** @import { Tone } from "./widgets.js" */

/** @typedef {{grain?: string, value: string, count: number}} Ranked */

/**
 * roundUp returns an even, round number that is at least n, so that the middle of the axis is a whole one too.
 * @param {number} n
 */
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 6, 8].map((step) => step * unit).find((top) => top >= n && top % 2 === 0) ?? 10 * unit;
}

/**
 * columns draws periods as stacked columns.
 * @template {{start: string}} Period
 * @param {Period[]} periods
 * @param {[tone: Tone, label: string, countOf: (period: Period) => number][]} series
 */
export function columns(periods, series) {
  const totals = periods.map((period) => sum(series, ([, , countOf]) => countOf(period)));
  const top = roundUp(Math.max(...totals));

  /** @param {Period[]} some */
  const describe = (some) => series.map(([, label, countOf]) => `${number(sum(some, countOf))} ${label}`).join(", ");

  const plot = periods.map((period, i) => h(".column",
    { title: `${clock(period.start)}: ${describe([period])}`, "data-time": i % 6 === 3 && clock(period.start) },
    series.map(([tone, , countOf]) => countOf(period) > 0 && h(`span.${tone}`, { "--share": countOf(period) / top }))));
  return h(".chart", { role: "img", "aria-label": `Since ${clock(periods[0].start)}: ${describe(periods)}` },
    h(".axis", [top, top / 2, 0].map((n) => h("span", number(n)))),
    h(".plot", plot));
}

/**
 * ranking draws rows as bars.
 * @param {Ranked[]} rows
 * @param {(row: Ranked) => string} link gives the address of a row's minions
 */
export function ranking(rows, link) {
  const most = Math.max(...rows.map((row) => row.count));
  return h("ul.ranking", rows.map((row) => h("li",
    row.grain ? h("a.clip", { href: link(row) }, row.value) : h("span.muted", row.value),
    h(".bar", { "--share": row.count / most }),
    h("span.figure", number(row.count)))));
}
