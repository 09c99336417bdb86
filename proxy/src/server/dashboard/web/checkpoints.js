// Tries at a summary, each with its verdict and text.
import { h } from "./dom.js";
import { badge, card, fold, line, some } from "./parts.js";
import { dollars, dotted, moment, sentence, tokens } from "./words.js";
/** @import { Attempt, Story } from "./types.js" */

const TONES = { accepted: "good", mended: "warn", rejected: "bad", failed: "bad" };

/** @param {Attempt} attempt */
const isUsable = ({ verdict }) => verdict === "accepted" || verdict === "mended";

/** @param {Attempt} attempt */
export const verdictBadge = ({ verdict }) => badge(sentence(verdict), TONES[verdict]);

/** @param {Attempt} attempt */
export const findings = (attempt) =>
  attempt.findings.length > 0 && h("ul.findings", attempt.findings.map((finding) => h("li", finding)));

/**
 * The summary behind a call's checkpoint: the last usable one before the compaction that is in force.
 * @type {(story: Story, call: string) => Attempt | undefined}
 */
export function verdictAt({ timeline, summaries }, call) {
  const end = timeline.findIndex((point) => point.id === call);
  const cut = timeline.findLast((point, index) => index <= end && point.cut === "compacted");
  return cut && summaries.findLast((attempt) => isUsable(attempt) && attempt.at <= cut.at);
}

/** @param {Attempt[]} attempts Oldest first. */
export function attemptsCard(attempts) {
  /** @type {(entry: [number, Attempt]) => HTMLElement} */
  function row([number, attempt]) {
    const sizes = isUsable(attempt) && `${tokens(attempt.tokens_before)} → ${tokens(attempt.tokens_after)} tokens`;
    return fold(
      String(number),
      line([verdictBadge(attempt), sizes], dotted(moment(attempt.at), attempt.method), dollars(attempt.usd)),
      h("p.remark", `Why: ${attempt.reason}`),
      findings(attempt),
      attempt.text && h("pre", attempt.text),
    );
  }
  return attempts.length > 0 && card("Checkpoints", "Newest first", some([...attempts.entries()].toReversed(), 5, row));
}
