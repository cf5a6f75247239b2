import { h } from "./dom.js";
import { clock, number, sum } from "./format.js";

/** roundUp returns an even, round number that is at least n, so that the middle of the axis is a whole one too. */
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= n && top % 2 === 0);
}

/** columns draws periods as stacked columns. Each series is [tone, label, a function from a period to its count]. */
export function columns(periods, series) {
  const top = roundUp(Math.max(...periods.map((period) => sum(series, ([, , of]) => of(period)))));
  const describe = (some) => series.map(([, label, of]) => `${number(sum(some, of))} ${label}`).join(", ");
  const column = (period, i) => h(".column",
    { title: `${clock(period.start)}: ${describe([period])}`, "data-time": i % 6 === 3 && clock(period.start) },
    series.map(([tone, , of]) => of(period) > 0 && h(`span.${tone}`, { "--share": of(period) / top })));
  return h(".chart", { role: "img", "aria-label": `Since ${clock(periods[0].start)}: ${describe(periods)}` },
    h(".axis", [top, top / 2, 0].map((n) => h("span", number(n)))), h(".plot", periods.map(column)));
}

/** ranking draws {grain, value, count} rows as bars. link gives the address of a row's minions. */
export function ranking(rows, link) {
  const most = Math.max(...rows.map((row) => row.count));
  return h("ul.ranking", rows.map((row) => h("li",
    row.grain ? h("a.clip", { href: link(row) }, row.value) : h("span.muted", row.value),
    h(".bar", { "--share": row.count / most }), h("span.figure", number(row.count)))));
}
