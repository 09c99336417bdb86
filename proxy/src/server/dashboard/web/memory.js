// All that the model saw at one call. What was said stands open, and the rest is folded in between.
import { ask } from "./api.js";
import { h } from "./dom.js";
import { lazyFold, some } from "./folds.js";
import { badge, line } from "./parts.js";
import { counted, sentence, spelled, tokens } from "./words.js";
/** @import { Child, Passage } from "./types.js" */

const FIRST_SHOWN = 500;
/** @type {Record<string, string>} */
const TONES = { user: "good", assistant: "plain", longhaul: "info" };

/** @param {Passage} passage */
const isSaid = (passage) => passage.speaker in TONES;

/** @param {Passage[]} passages All of one kind. */
function whole(passages) {
  const [{ speaker, name, change }] = passages;
  const label = h("p", badge(sentence(name), TONES[speaker]), change && badge(spelled(change), "info"));
  return h("div.passage", label, h("pre", passages.map(({ text }) => text).join("\n\n")));
}

/**
 * Neighbours of one kind are shown together.
 * @param {Passage} passage
 */
const kindOf = (passage) => (isSaid(passage) ? `${passage.name} ${passage.change}` : "");

/** @param {Passage[]} passages */
function runs(passages) {
  const starts = [...passages.keys()].filter((at) => at === 0 || kindOf(passages[at]) !== kindOf(passages[at - 1]));
  return starts.map((at, index) => ({ at, run: passages.slice(at, starts[index + 1]) }));
}

/** @type {(call: string) => Promise<Child>} */
export async function memoryAt(call) {
  /** @type {{ passages: Passage[] }} */
  const { passages } = await ask(`api/calls/${call}/memory`);
  /** @param {{ at: number, run: Passage[] }} entry */
  function draw({ at, run }) {
    if (isSaid(run[0])) return whole(run);
    const names = new Set(run.map(({ speaker, name }) => (speaker === "definition" ? "tool definitions" : name)));
    const size = tokens(run.reduce((sum, passage) => sum + passage.tokens, 0));
    const summary = line(counted(run.length, "other part"), h("span.clipped", [...names].join(", ")), size);
    return lazyFold(`${call}-run-${at}`, summary, async () => run.map((passage) => whole([passage])));
  }
  return h("div.memory", some(`${call}-memory`, runs(passages), FIRST_SHOWN, draw));
}
