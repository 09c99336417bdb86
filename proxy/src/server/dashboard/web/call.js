// One call: what it cost, why the cache missed, what filled the window and what longhaul changed.
import { ask } from "./api.js";
import { breakBox } from "./breaks.js";
import { findings, verdictBadge } from "./checkpoints.js";
import { h, live, replace, sized } from "./dom.js";
import { failure, fold, lazyFold, some } from "./folds.js";
import { memoryAt } from "./memory.js";
import { badge, empty, key, line } from "./parts.js";
import { counted, dollars, dotted, grouped, moment, percent, sentence, share, spelled, tokens } from "./words.js";
/** @import { Child, Context, Entry, Inspection, Note, Texts } from "./types.js" */
/** @typedef {{ before?: string, after?: string, isFollowing?: boolean }} Surroundings */

/** @param {Inspection} call */
function facts({ usage, usd, estimated, subscription }) {
  const about = estimated ? "~" : "";
  /** @type {(label: Child, count?: number | null) => HTMLElement} */
  const fact = (label, count) =>
    h("div", h("dt", label), h("dd", typeof count === "number" ? about + grouped(count) : "unknown"));
  return h(
    "dl.facts",
    fact(key("read", "Cache read"), usage?.cache_read),
    fact(key("written", "Cache write"), usage && usage.cache_write + usage.cache_write_long),
    fact(key("fresh", "Fresh"), usage?.input),
    fact("Output", usage?.output),
    h("div", h("dt", subscription ? "API-equivalent" : "Cost"), h("dd", usd !== null && about, dollars(usd))),
  );
}

/** @param {Context} context */
function shares({ shares: parts, sent, forwarded }) {
  const top = Math.max(...parts.map((part) => Math.max(part.sent, part.forwarded)));
  /** @param {Context["shares"][number]} part */
  const row = (part) =>
    h(
      "div.share",
      h("span", sentence(part.name), part.items > 1 && h("small", ` ×${grouped(part.items)}`)),
      h("span.bars", sized(h("i.direct"), part.sent, top), sized(h("i.read"), part.forwarded, top)),
      h("span", h("b", tokens(part.forwarded)), part.sent > 0 && part.sent !== part.forwarded && h("small", ` of ${tokens(part.sent)}`)),
      h("small", percent(share(part.forwarded, forwarded))),
    );
  const keys = [key("read", `Seen by the model ${tokens(forwarded)}`), key("direct", `Sent by the harness ~${tokens(sent)}`)];
  return [h("header", h("h3", "What fills the window"), h("div.aside", keys)), some("shares", parts, 8, row)];
}

/**
 * @param {Texts} texts
 * @param {string | false} image Its address, if the part is one.
 */
function sides({ sent, forwarded }, image) {
  const picture = image && h("img.picture", { src: image, alt: "An image that the request does not hold itself" });
  if (sent === forwarded) return picture || h("pre", sent);
  const seen = forwarded === null ? h("p.remark", "Nothing: it was left out.") : h("pre.added", forwarded);
  return [h("h4", "The harness sent"), picture || h("pre.removed", sent), h("h4", "The model saw"), seen];
}

/** @type {(list: string, call: string, entry: Entry) => HTMLElement} */
function item(list, call, { index, item: number, name, about, sent, forwarded, change, pinned, is_image }) {
  const title = [change && badge(spelled(change), "info"), pinned && badge("Pinned", "good"), is_image ? "Image" : sentence(name)];
  const size = change ? `${tokens(sent)} → ${tokens(forwarded)}` : tokens(forwarded);
  const address = `api/calls/${call}/parts/${index}`;
  const summary = line(title, h("code", about), size, number !== null && `item ${number}`);
  return lazyFold(`${list}-${index}`, summary, async () => sides(await ask(address), is_image && `${address}/image`));
}

/** @type {(key: string, notes: Note[]) => Child} */
const added = (key, notes) =>
  some(key, [...notes.entries()].toReversed(), 4, ([number, { name, text, tokens: size }]) =>
    fold(`${key}-${number}`, line([badge("Added", "info"), name === "longhaul" ? "Note" : sentence(name)], h("span.clipped", text.replace(/^.*?<past>/s, "").slice(0, 200)), tokens(size)), h("pre.added", text)),
  );

/** @type {(call: Inspection, context: Context) => Child} */
function edits({ id, imported, summary: origin }, { edits: entries, checkpoint, notes, additions, changes }) {
  const stands = checkpoint && `It stands for what left of the first ${counted(checkpoint.steps, "step")}`;
  const passages = notes.filter((note) => note.is_passages);
  return h(
    "section",
    { "aria-label": "Edits" },
    h("header", h("h3", "longhaul's edits")),
    changes === 0 && h("p.remark", imported ? "None: it never passed through longhaul." : "None: the request was forwarded as it came."),
    checkpoint &&
      fold(
        "checkpoint",
        line([origin && verdictBadge(origin), "Checkpoint"], stands),
        origin && findings(origin),
        h("pre", checkpoint.text),
      ),
    some("edits", entries.toReversed(), 4, (entry) => item("edit", id, entry)),
    added("notes", notes.filter((note) => !note.is_passages)),
    additions.map((words) => h("p.remark", `${sentence(words)}.`)),
    passages.length > 0 && [h("header", h("h3", "Recalled passages"), h("div.aside", "They matched a message of the user's")), added("passages", passages)],
  );
}

/** @type {(call: Inspection) => Child} */
function details(call) {
  const { id, context, stop, imported } = call;
  const flags = [
    call.purpose !== "step" && badge(`${spelled(call.purpose)} call`),
    call.cut && badge(spelled(call.cut), "info"),
    imported && badge("Imported from a log", "info"),
    call.failed && badge(`Failed: ${call.failed}`, "bad"),
    stop && !["end_turn", "tool_call", "error"].includes(stop) && badge(spelled(stop), "warn"),
  ];
  const raw = h("a", { href: `api/calls/${id}/raw`, download: `call-${id}.json` }, imported ? "Download what the log holds" : "Download the forwarded body");
  return [
    h("p.remark", flags, dotted(moment(call.at), call.model, !imported && `${(call.duration_ms / 1000).toFixed(1)} s`)),
    call.error && h("pre.removed", call.error),
    facts(call),
    call.break && breakBox(call.break, call.subscription),
    call.decision && h("p.remark", `Decision: ${call.decision}`),
    context
      ? [
          shares(context),
          lazyFold("memory", line("All that the model saw", "In order and in full"), () => memoryAt(id)),
          edits(call, context),
          h("header", h("h3", "Largest items"), h("div.aside", "Tokens of parts are estimates")),
          some("largest", context.largest, 5, (entry) => item("item", id, entry)),
          h("p.remark", raw),
        ]
      : empty("This call's request is not stored."),
  ];
}

/** @param {(call: string | null, mayPan?: boolean) => unknown} choose No call means the newest, whichever that is. */
export function callPanel(choose) {
  /** @type {Surroundings} */
  let around = {};
  let shown = "";
  const follow = h("button.follow", { click: () => choose(null), hidden: true }, "Follow the newest");
  const before = h("button", { "aria-label": "Previous call", click: () => around.before && choose(around.before) }, "←");
  const after = h("button", { "aria-label": "Next call", click: () => around.after && choose(around.after) }, "→");
  const [title, trouble, body] = [h("h2", "Call"), h("div"), live((/** @type {Inspection | null} */ call) => call && details(call))];
  // What the reader opens must not be swapped for the next call's.
  const stay = () => around.isFollowing && shown && choose(shown, false);
  const inside = h("div", { click: stay, focusin: stay }, body.node);
  const node = h("section.card.call", { "aria-label": "Call" }, h("header", title, h("div.buttons", follow, before, after)), trouble, inside);

  /** @type {(id: string, surroundings: Surroundings) => Promise<void>} */
  async function show(id, surroundings) {
    around = surroundings;
    follow.hidden = !!around.isFollowing;
    before.toggleAttribute("disabled", !around.before);
    after.toggleAttribute("disabled", !around.after);
    if (id === shown) return;
    shown = id;
    try {
      /** @type {Inspection} */
      const call = await ask(`api/calls/${encodeURIComponent(id)}`);
      if (id !== shown) return;
      replace(title, `Call ${grouped(call.number)}`);
      replace(trouble);
      body.show(call);
    } catch (error) {
      if (id !== shown) return;
      shown = "";
      replace(title, "Call");
      replace(trouble, failure(error, () => show(id, around)));
      body.show(null);
    }
  }
  /** Scrolls just enough to show the call's first lines. */
  const reveal = () => (inside.querySelector(".break") ?? title).scrollIntoView({ block: "nearest" });
  return { node, show, reveal };
}
