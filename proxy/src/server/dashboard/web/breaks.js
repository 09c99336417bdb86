// Cache breaks: each with its diff, and their repeats as advice.
import { here, link, linkTo, since } from "./address.js";
import { get } from "./api.js";
import { h, live } from "./dom.js";
import { badge, card, choice, empty, fold, headingWithPeriod, line, some } from "./parts.js";
import { amount, counted, dollars, dotted, moment, portion, sentence, spelled, tokens } from "./words.js";
/** @import { Advice, Break, BreakRow, Child, Page } from "./types.js" */

const MOST_LISTED = 100;
/** @type {Record<string, string>} */
const TONES = { harness: "bad", longhaul: "info", pause: "warn" };

/** @param {{ cause: string, by: string }} found */
const causeBadge = ({ cause, by }) => badge(spelled(cause), TONES[by]);

/** @type {(lost: number, subscription: boolean) => string} */
const lossNote = (lost, subscription) => (subscription ? "API-equivalent" : `${tokens(lost)} tokens`);

/** @param {string} by */
const blame = (by) => (by === "longhaul" ? "by longhaul" : by === "pause" ? "by a pause" : `by the ${by}`);

/** @param {BreakRow} row */
export const breakLine = (row) =>
  line(
    [causeBadge(row), sentence(row.place)],
    dotted(moment(row.at), row.model, blame(row.by)),
    row.quota ? portion(row.quota) : dollars(row.usd),
    lossNote(row.tokens, row.subscription && !row.quota),
  );

/** @param {BreakRow} row */
export const breakLink = (row) =>
  h("a.row", { href: row.conversation ? linkTo(row.conversation, row.call) : undefined }, breakLine(row));

/** @param {string} text Lines that start with `-` or `+`. */
const diff = (text) => h("pre.diff", text.split("\n").map((row) => h(row.startsWith("+") ? "ins" : "del", row)));

/** @type {(found: Break) => Child} */
const evidence = (found) => [found.diff && diff(found.diff), h("p.advice", sentence(found.advice))];

/** @type {(found: Break, subscription: boolean) => HTMLElement} */
export const breakBox = (found, subscription) =>
  h(
    "section.break",
    { "aria-label": "Cache break" },
    line(
      [causeBadge(found), sentence(found.place)],
      `A cache break, caused ${blame(found.by)}`,
      dollars(found.usd),
      lossNote(found.tokens, subscription),
    ),
    evidence(found),
  );

/** @type {(advice: Advice[], first: number) => HTMLElement} */
export function adviceCard(advice, first) {
  /** @param {Advice} group */
  function row(group) {
    const usd = amount(group.usd ?? 0, { unpriced_calls: group.unpriced_breaks, estimated_calls: 0 });
    const title = [causeBadge(group), counted(group.breaks, "break")];
    const content = line(title, sentence(group.advice), usd, lossNote(group.tokens, group.subscription));
    return here().page === "breaks" ? h("div.row", content) : h("a.row", { href: link("breaks") }, content);
  }
  return card("What to change", "Dearest first", some(advice, first, row));
}

/** @returns {Page} */
export function breaksPage() {
  const order = here().query.get("order") ?? "dearest";
  /** @param {BreakRow} row */
  function opening(row) {
    const toCall = row.conversation && h("a", { href: linkTo(row.conversation, row.call) }, "Open this call");
    return fold(row.call, breakLine(row), evidence(row), toCall);
  }
  const body = live((/** @type {{ rows: BreakRow[], advice: Advice[] }} */ { rows, advice }) => {
    if (rows.length === 0) return h("section.card", empty("No cache break in this period."));
    const all = advice.reduce((sum, group) => sum + group.breaks, 0);
    const title = counted(all, "break") + (all > rows.length ? `, ${rows.length} of them listed` : "");
    const orders = choice("Order", "order", order, { dearest: "Dearest", time: "Newest" });
    return [adviceCard(advice, 6), card(title, orders, rows.map(opening))];
  });
  return {
    node: h("div.page", headingWithPeriod("Cache breaks"), body.node),
    async load() {
      const [rows, advice] = await Promise.all([
        get("api/breaks", { since: since(), order, limit: MOST_LISTED }),
        get("api/advice", { since: since() }),
      ]);
      body.show({ rows: order === "time" ? rows.toReversed() : rows, advice });
    },
  };
}
