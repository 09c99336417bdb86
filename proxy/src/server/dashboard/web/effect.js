// What longhaul did to the agent's work: the holdout's two arms, and what a conversation had to do again.
import { h } from "./dom.js";
import { badge, card, empty, table } from "./parts.js";
import { counted, dollars, grouped, moment, percent, share } from "./words.js";
/** @import { Arm, Change, Child, Comparison, Harm, Holdout, Redone } from "./types.js" */

/** @type {Record<Comparison["finding"], [string, string]>} */
const FINDINGS = {
  too_few: ["Too few to tell", "plain"],
  lower: ["Lower with longhaul", "good"],
  higher: ["Higher with longhaul", "bad"],
  no_difference: ["No difference to speak of", "plain"],
};

/** @param {number} part */
const signed = (part) => `${Math.round(part * 100) < 0 ? "" : "+"}${Math.round(part * 100)}%`;

/** @param {Change} change */
const interval = ({ least, most }) => `${signed(least)} to ${signed(most)}, at 95% confidence`;

/** @param {Comparison} comparison */
function arms({ subscription, held_out, edited, cost, calls, finding }) {
  /** @type {(name: string, arm: Arm) => Child[]} */
  const row = (name, arm) => [
    name,
    grouped(arm.conversations),
    grouped(arm.turns),
    arm.calls_per_turn?.toFixed(1) ?? "unknown",
    ...(subscription ? [] : [dollars(arm.usd_per_turn)]),
  ];
  const headings = [subscription ? "Subscription" : "Spend", ">Conversations", ">Human turns", ">Calls a turn", ">Cost a turn"];
  const measured = cost && (finding === "too_few" ? interval(cost) : `${signed(cost.estimate)} (${interval(cost)})`);
  return [
    table(subscription ? headings.slice(0, -1) : headings, [row("Held out", held_out), row("With longhaul", edited)]),
    h(
      "p.remark",
      badge(...FINDINGS[finding]),
      measured ? `${subscription ? "Quota" : "Cost"} a turn: ${measured}.` : "Each arm needs more conversations.",
      calls && ` Calls a turn: ${signed(calls.estimate)} (${interval(calls)}).`,
    ),
  ];
}

/** @param {Holdout | null} holdout */
export const holdoutCard = (holdout) =>
  holdout &&
  card(
    "Measured effect",
    `${percent(holdout.share)} of conversations held out from ${moment(holdout.since)}${holdout.until ? ` until ${moment(holdout.until)}` : ""}`,
    holdout.comparisons.length > 0 ? holdout.comparisons.map(arms) : empty("Too few to tell: it has no priced conversation yet."),
  );

/** @param {Harm} harm */
export function harmCard({ removed, in_view, dropped_reasoning }) {
  /** @type {(name: string, figure: (counts: Redone) => string) => Child[]} */
  const row = (name, figure) => [name, figure(removed), figure(in_view)];
  /** @param {Redone} it */
  const rate = (it) => percent(share(it.read_backs + it.reads + it.calls + it.failed_edits, it.outputs));
  return (
    removed.outputs > 0 &&
    card(
      "Done again",
      dropped_reasoning > 0 && `${counted(dropped_reasoning, "cut")} dropped reasoning`,
      table(
        ["For outputs that were", ">Removed", ">In view"],
        [
          row("Outputs", (it) => grouped(it.outputs)),
          row("Reads and searches", (it) => grouped(it.read_backs + it.reads)),
          row("Repeated calls", (it) => grouped(it.calls)),
          row("Failed edits", (it) => `${grouped(it.failed_edits)} of ${grouped(it.edits)}`),
          row("All, for each output", rate),
        ],
      ),
    )
  );
}
