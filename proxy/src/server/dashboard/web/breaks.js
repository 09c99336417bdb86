// Cache breaks: each with its diff, and their repeats as advice.
import { here, link, linkTo, since } from "./address.js";
import { ask } from "./api.js";
import { h, live } from "./dom.js";
import { fold, some } from "./folds.js";
import { badge, card, choice, headingWithPeriod, line, noCalls, withCode } from "./parts.js";
import { amount, counted, dollars, dotted, moment, sentence, spelled, tokens } from "./words.js";
/** @import { Advice, Break, BreakRow, Child, Page } from "./types.js" */

const MOST_LISTED = 100;
/** @type {Record<string, string>} */
const TONES = { harness: "bad", longhaul: "info", pause: "warn" };

/** @param {{ cause: string, by: string, also?: string | null }} found */
const causeBadge = ({ cause, by, also }) => [badge(spelled(cause), TONES[by]), also && badge(spelled(also), TONES.harness)];

/** @type {(lost: number, subscription: boolean) => string} */
const lossNote = (lost, subscription) => (subscription ? "API-equivalent" : `${tokens(lost)} tokens`);

/** @param {Break} found */
const blame = ({ by, also }) =>
  by !== "unknown" && `by ${by === "longhaul" ? by : by === "pause" ? "a pause" : `the ${by}`}${also ? " and the harness" : ""}`;

/** @param {BreakRow} row */
const addressOf = (row) => row.conversation && !row.forgotten && linkTo(row.conversation, row.call);

/** @param {BreakRow} row */
export const breakLine = (row) =>
  line(
    [causeBadge(row), sentence(row.place)],
    dotted(moment(row.at), row.model, blame(row), row.forgotten && "in a forgotten conversation"),
    row.quota?.words ?? dollars(row.usd),
    lossNote(row.tokens, row.subscription && !row.quota),
  );

/** @param {BreakRow} row */
export function breakLink(row) {
  const href = addressOf(row);
  return href ? h("a.row", { href }, breakLine(row)) : h("div.row", breakLine(row));
}

/** @param {string} text Lines that start with `-` or `+`. */
const diff = (text) => h("pre.diff", text.split("\n").map((row) => h(row.startsWith("+") ? "ins" : "del", row)));

/** @type {(found: Break) => Child} */
const evidence = (found) => [found.diff && diff(found.diff), h("p.advice", withCode(sentence(found.advice)))];

/** @type {(found: Break, subscription: boolean) => HTMLElement} */
export const breakBox = (found, subscription) =>
  h(
    "section.break",
    { "aria-label": "Cache break" },
    line(
      [causeBadge(found), sentence(found.place)],
      dotted("A cache break", blame(found)),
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
    const content = line(title, withCode(sentence(group.advice)), usd, lossNote(group.tokens, group.subscription));
    return here().page === "breaks" ? h("div.row", content) : h("a.row", { href: link("breaks"), "data-key": group.advice }, content);
  }
  return card("What to change", "Dearest first", some("advice", advice, first, row));
}

/** @returns {Page} */
export function breaksPage() {
  const order = here().query.get("order") ?? "dearest";
  /** @param {BreakRow} row */
  function opening(row) {
    const href = addressOf(row);
    return fold(row.call, breakLine(row), evidence(row), href && h("a", { href }, "Open this call"));
  }
  const body = live((/** @type {{ rows: BreakRow[], advice: Advice[] }} */ { rows, advice }) => {
    if (rows.length === 0) return noCalls("No cache break");
    const all = advice.reduce((sum, group) => sum + group.breaks, 0);
    const title = counted(all, "break") + (all > rows.length ? `, ${rows.length} of them listed` : "");
    const orders = choice("Order", "order", order, { dearest: "Dearest", time: "Newest" });
    return [adviceCard(advice, 6), card(title, orders, rows.map(opening))];
  });
  return {
    node: h("div.page", headingWithPeriod("Cache breaks"), body.node),
    async load() {
      const [rows, advice] = await Promise.all([
        ask("api/breaks", { since: since(), order, limit: MOST_LISTED }),
        ask("api/advice", { since: since() }),
      ]);
      body.show({ rows: order === "time" ? rows.toReversed() : rows, advice });
    },
  };
}
