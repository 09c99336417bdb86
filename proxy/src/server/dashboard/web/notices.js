// Warnings, and the scores of quizzes.
import { linkTo } from "./address.js";
import { h } from "./dom.js";
import { fold, some } from "./folds.js";
import { badge, card, line, withCode } from "./parts.js";
import { moment, sentence, spelled } from "./words.js";
/** @import { Notice } from "./types.js" */

/** @param {Notice[]} notices */
export function warnings(notices) {
  const warned = notices.filter((notice) => !["quiz", "store_replaced"].includes(notice.kind));
  /** @param {Notice} notice */
  function row({ kind, text, at, conversation, title }) {
    const [words, snippet] = text.split(/\n\n(.*)/s);
    const heading = [badge(spelled(kind), kind === "budget_spent" ? "bad" : "warn"), title && `${title} `, h("time", moment(at))];
    return h(
      conversation ? "a.row" : "div.row",
      { href: conversation ? linkTo(conversation) : undefined },
      // This one starts with a model's name, whose case matters.
      line(heading, withCode(kind === "unpriced_model" ? words : sentence(words))),
      snippet && h("pre.snippet", snippet),
    );
  }
  return warned.length > 0 && card("Warnings", null, some("warnings", warned, 3, row));
}

/** @param {Notice[]} notices */
export function quizzes(notices) {
  const scores = notices.filter((notice) => notice.kind === "quiz");
  /** @param {Notice} notice */
  function row({ text, at }) {
    const [score, ...forgotten] = text.split("\n");
    return fold(`quiz-${at}`, line(score, moment(at)), h("pre", forgotten.join("\n") || "Nothing was forgotten."));
  }
  return scores.length > 0 && card("Quizzes", "From longhaul quiz", scores.map(row));
}
