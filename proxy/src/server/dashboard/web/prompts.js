// Where the saving comes from: smaller prompts.
import { linkTo } from "./address.js";
import { h, sized } from "./dom.js";
import { card, line } from "./parts.js";
import { counted, percent, tokens } from "./words.js";
/** @import { Means, Prompts } from "./types.js" */

/** @param {Means} means */
function compared({ forwarded, direct }) {
  const change = percent(Math.abs(forwarded - direct) / direct);
  return change === "0%" ? "as large as" : `${change} ${forwarded < direct ? "smaller" : "larger"} than`;
}

/** @param {Prompts} prompts */
export function promptsCard(prompts) {
  const { calls, forwarded, direct, example } = prompts;
  if (direct === 0) return null;
  /** @type {(label: string, kind: string, count: number) => HTMLElement} */
  const bar = (label, kind, count) =>
    h("div.share", h("span", label), h("span.bars", sized(h(`i.${kind}`), count, Math.max(forwarded, direct))), h("b", tokens(count)));
  const mostSpared = example && line(
    h("span.clipped", example.title || "(no title)"),
    `Spared the most: ${tokens(example.forwarded)} a call, in place of ~${tokens(example.direct)}`,
    h("span.way", "See its chart →"),
  );
  return card(
    "Prompt size",
    `Mean tokens over the agent's newest ${counted(calls, "call")}`,
    h(
      "div.columns.even",
      h(
        "div.sizes",
        h("p", `Every call pays for its whole prompt, which was ${compared(prompts)} without longhaul.`),
        bar("With longhaul", "read", forwarded),
        bar("Without, estimated", "direct", direct),
      ),
      example && h("a.example", { href: linkTo(example.id) }, mostSpared),
    ),
  );
}
