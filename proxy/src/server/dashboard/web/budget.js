// Budgets: how much of each is spent, and what lifts one that stops calls.
import { h } from "./dom.js";
import { banner, card, line, meter, withCode } from "./parts.js";
import { dollars, percent, share, zone } from "./words.js";
/** @import { Allowance, Budget } from "./types.js" */

/** @type {(allowance: Allowance, warnAt: number) => string} */
const toneOf = ({ spent_usd, limit_usd }, warnAt) => (spent_usd >= limit_usd ? "bad" : spent_usd >= limit_usd * warnAt ? "warn" : "good");

/** @param {Allowance} allowance */
const spent = ({ conversation, spent_usd, limit_usd }) =>
  `${dollars(spent_usd)} of ${conversation ? "this conversation's" : "today's"} budget of ${dollars(limit_usd)} is spent`;

/** @param {Budget} budget */
export const budgetAlarms = ({ allowances, warn_at }) =>
  allowances.map((allowance) => {
    const tone = toneOf(allowance, warn_at);
    if (tone !== "bad") return tone === "warn" && banner(tone, `${spent(allowance)}.`);
    const until = allowance.conversation ? "" : ` until midnight (${zone()})`;
    return banner(tone, withCode(`${spent(allowance)}, so calls are stopped${until}. To go on, ${allowance.remedy}.`));
  });

/** @param {Budget} budget */
export function budgetCard({ allowances, warn_at }) {
  /** @param {Allowance} allowance */
  function row(allowance) {
    const { setting, spent_usd, limit_usd } = allowance;
    const words = line(spent(allowance), `Set by ${setting}`, percent(share(spent_usd, limit_usd) ?? 1));
    return h("div.row.gauge", words, meter(spent_usd, limit_usd, toneOf(allowance, warn_at)));
  }
  return allowances.length > 0 && card("Budget", "Subscription calls do not count", allowances.map(row));
}
