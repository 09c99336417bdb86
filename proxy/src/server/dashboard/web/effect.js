// What longhaul did to the agent's work: the holdout's two arms, and what a conversation had to do again.
import { h } from "./dom.js";
import { card, empty, table } from "./parts.js";
import { counted, dollars, grouped, moment, percent } from "./words.js";
/** @import { Arm, Child, Comparison, Holdout, Story } from "./types.js" */

const TONES = { too_few: "plain", lower: "good", higher: "bad", no_difference: "plain" };

/** @param {Comparison} comparison */
function arms({ subscription, held_out, edited, finding, verdict }) {
  /** @type {(name: string, arm: Arm) => Child[]} */
  const row = (name, arm) => [
    name,
    grouped(arm.conversations),
    grouped(arm.turns),
    arm.calls_per_turn?.toFixed(1) ?? "unknown",
    ...(subscription ? [] : [dollars(arm.usd_per_turn)]),
  ];
  const headings = [subscription ? "Subscription" : "Spend", ">Conversations", ">Human turns", ">Calls a turn", ">Cost a turn"];
  return [
    table(subscription ? headings.slice(0, -1) : headings, [row("Held out", held_out), row("With longhaul", edited)]),
    h(`p.banner.${TONES[finding]}`, verdict),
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

/** @param {Story} story */
export const harmCard = ({ harm: { removed, dropped_reasoning }, done_again }) =>
  removed.outputs > 0 &&
  card(
    "Done again",
    dropped_reasoning > 0 && `${counted(dropped_reasoning, "cut")} dropped reasoning`,
    table(["For outputs that were", ">Removed", ">In view"], done_again),
  );
