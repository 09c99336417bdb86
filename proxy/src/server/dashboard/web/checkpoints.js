// Compactions, each with all that the model saw after it, and the tries at a summary.
import { here, linkTo } from "./address.js";
import { h } from "./dom.js";
import { fold, lazyFold, some } from "./folds.js";
import { memoryAt } from "./memory.js";
import { badge, card, line } from "./parts.js";
import { dollars, dotted, grouped, moment, sentence, tokens } from "./words.js";
/** @import { Attempt, Compacted, Origin } from "./types.js" */

const TONES = { accepted: "good", mended: "warn", rejected: "bad", failed: "bad" };
const WITHOUT = "Some steps left with no summary. The model was told where to read them.";

/** @param {Origin} origin */
export const verdictBadge = ({ verdict }) => (verdict ? badge(sentence(verdict), TONES[verdict]) : badge("No summary"));

/** @param {Origin} origin */
export const findings = ({ verdict, findings: all }) =>
  verdict ? all.length > 0 && h("ul.findings", all.map((finding) => h("li", finding))) : h("p.remark", WITHOUT);

/** @param {Compacted[]} compactions Oldest first. */
export function checkpointsCard(compactions) {
  /** @param {Compacted} compacted */
  function row(compacted) {
    const { call, number, at, tokens_before, tokens_after } = compacted;
    const title = [verdictBadge(compacted), `${tokens(tokens_before)} → ${tokens(tokens_after)} tokens`];
    const contents = async () => [findings(compacted), h("h4", "All that the model saw then"), await memoryAt(call)];
    return lazyFold(`checkpoint-${call}`, line(title, [h("a", { href: linkTo(here().id, call) }, `Call ${grouped(number)}`), ` · ${moment(at)}`]), contents);
  }
  const rows = some("checkpoints", compactions.toReversed(), 5, row);
  return compactions.length > 0 && card("Checkpoints", "The prompt before and after", rows);
}

/** @param {Attempt[]} attempts Oldest first. */
export function attemptsCard(attempts) {
  /** @type {(entry: [number, Attempt]) => HTMLElement} */
  function row([number, attempt]) {
    const size = attempt.text && `${tokens(attempt.tokens_after)} tokens long`;
    return fold(
      `summary-${number}`,
      line([verdictBadge(attempt), size], dotted(moment(attempt.at), attempt.method), dollars(attempt.usd)),
      h("p.remark", `Why: ${attempt.reason}`),
      findings(attempt),
      attempt.text && h("pre", attempt.text),
    );
  }
  const rows = some("summaries", [...attempts.entries()].toReversed(), 3, row);
  return attempts.length > 0 && card("Summaries", "The model's part of a checkpoint", rows);
}
