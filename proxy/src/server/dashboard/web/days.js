// Cost by day, against what the harness alone would have paid.
import { h, sized } from "./dom.js";
import { card, key } from "./parts.js";
import { amount, counted, day, dollars, dotted, estimate, zone } from "./words.js";
/** @import { CostRow } from "./types.js" */

const DAY_MS = 86_400_000;
const FEWEST_DAYS = 7;
const MOST_DAYS = 3 * 366;

/**
 * Every date up to today, from the first that has calls.
 * @type {(first: string, today: string) => string[]}
 */
function dates(first, today) {
  const end = Date.parse(today);
  const length = Math.min(Math.max((end - Date.parse(first)) / DAY_MS + 1, FEWEST_DAYS), MOST_DAYS);
  return Array.from({ length }, (_, index) => new Date(end - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10));
}

/** @type {(date: string, row?: CostRow) => string} */
function describe(date, row) {
  if (!row) return dotted(day(date), "no call");
  const direct = `${estimate(row.direct_estimate_usd, row.total_usd, row)} without longhaul`;
  return dotted(day(date), amount(row.total_usd, row), direct, counted(row.calls, "call"));
}

/** @type {(rows: CostRow[], today: string) => HTMLElement} */
export function dailyChart(rows, today) {
  const byDate = new Map(rows.map((row) => [row.key, row]));
  const shown = dates(rows[0].key, today);
  const top = Math.max(...rows.map((row) => Math.max(row.total_usd, row.direct_estimate_usd)));
  const readout = h("p.readout", describe(today, byDate.get(today)));
  const columns = shown.map((date) => {
    const row = byDate.get(date);
    const label = describe(date, row);
    const bars = row && [sized(h("i.direct"), row.direct_estimate_usd, top), sized(h("i.read"), row.total_usd, top)];
    return h("div", { role: "img", "aria-label": label, pointerenter: () => readout.replaceChildren(label) }, bars);
  });
  const ticks = [shown[0], shown[Math.floor(shown.length / 2)], today];
  return card(
    "By day",
    [key("read", "Paid"), key("direct", "Without longhaul"), h("span", `Days in ${zone()}`)],
    readout,
    h("div.days", h("span.ceiling", dollars(top)), columns),
    h("div.ticks", ticks.map((date) => h("span", day(date)))),
  );
}
