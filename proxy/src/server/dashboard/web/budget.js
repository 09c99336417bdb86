// Budgets: how much of each is spent, and what lifts one that stops calls.
import { h } from "./dom.js";
import { banner, card, line, meter, withCode } from "./parts.js";
import { dollars, percent, share, zone } from "./words.js";
/** @import { Allowance } from "./types.js" */

const TONES = { within: "good", near: "warn", spent: "bad" };

/** @param {Allowance} allowance */
const spent = ({ conversation, spent_usd, limit_usd }) =>
  `${dollars(spent_usd)} of ${conversation ? "this conversation's" : "today's"} budget of ${dollars(limit_usd)} is spent`;

/** @param {Allowance[]} allowances */
export const budgetAlarms = (allowances) =>
  allowances.map((allowance) => {
    if (allowance.stage !== "spent") return allowance.stage === "near" && banner("warn", `${spent(allowance)}.`);
    const until = allowance.conversation ? "" : ` until midnight (${zone()})`;
    return banner("bad", withCode(`${spent(allowance)}, so calls are stopped${until}. To go on, ${allowance.remedy}.`));
  });

/** @param {Allowance[]} allowances */
export function budgetCard(allowances) {
  /** @param {Allowance} allowance */
  function row(allowance) {
    const { set_by, spent_usd, limit_usd, stage } = allowance;
    const words = line(spent(allowance), withCode(`Set by ${set_by}`), percent(share(spent_usd, limit_usd) ?? 1));
    return h("div.row.gauge", words, meter(spent_usd, limit_usd, TONES[stage]));
  }
  return allowances.length > 0 && card("Budget", "Subscription calls do not count", allowances.map(row));
}
