// One call: what it cost, why the cache missed, what filled the window and what longhaul changed.
import { get, reason } from "./api.js";
import { breakBox } from "./breaks.js";
import { findings, verdictBadge } from "./checkpoints.js";
import { h, replace, sized } from "./dom.js";
import { badge, banner, empty, fold, key, line, some } from "./parts.js";
import { counted, dollars, dotted, grouped, moment, percent, sentence, share, spelled, tokens } from "./words.js";
/** @import { Attempt, Child, Context, Entry, Inspection, Texts } from "./types.js" */
/** @typedef {{ before?: string, after?: string, verdict?: Attempt }} Surroundings */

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
      h("span", h("b", tokens(part.forwarded)), part.sent !== part.forwarded && h("small", ` of ${tokens(part.sent)}`)),
      h("small", percent(share(part.forwarded, forwarded))),
    );
  const keys = [key("read", `Forwarded ${tokens(forwarded)}`), key("direct", `Sent by the harness ~${tokens(sent)}`)];
  return [h("header", h("h3", "What fills the window"), h("div.aside", keys)), some(parts, 8, row)];
}

/** @param {Texts} texts */
function sides({ sent, forwarded }) {
  if (sent === forwarded) return h("pre", sent);
  const seen = forwarded === null ? h("p.remark", "Nothing: it was left out.") : h("pre.added", forwarded);
  return [h("h4", "The harness sent"), h("pre.removed", sent), h("h4", "The model saw"), seen];
}

/**
 * Its text is fetched when it is opened.
 * @type {(call: string, entry: Entry) => HTMLElement}
 */
function item(call, { index, item: number, name, about, sent, forwarded, change, pinned }) {
  const title = [change && badge(spelled(change), "info"), pinned && badge("Pinned", "good"), sentence(name)];
  const size = change ? `${tokens(sent)} → ${tokens(forwarded)}` : tokens(forwarded);
  const body = h("div", empty("Loading…"));
  const node = fold(String(index), line(title, h("code", about), size, number !== null && `item ${number}`), body);
  const failed = (/** @type {unknown} */ error) => banner("bad", reason(error));
  const load = async () => replace(body, await get(`api/calls/${call}/parts/${index}`).then(sides, failed));
  node.addEventListener("toggle", load, { once: true });
  return node;
}

/** @type {(call: string, context: Context, verdict?: Attempt) => Child} */
function edits(call, { edits: entries, checkpoint, additions }, verdict) {
  const stands = checkpoint && `It stands for the first ${counted(checkpoint.steps, "step")}`;
  const isUntouched = !checkpoint && entries.length + additions.length === 0;
  return h(
    "section",
    { "aria-label": "Edits" },
    h("header", h("h3", "longhaul's edits")),
    isUntouched && h("p.remark", "None: the request was forwarded as it came."),
    checkpoint &&
      fold(
        "checkpoint",
        line([verdict && verdictBadge(verdict), "Checkpoint"], stands),
        verdict && findings(verdict),
        h("pre", checkpoint.text),
      ),
    some(entries.toReversed(), 4, (entry) => item(call, entry)),
    additions.map((words) => h("p.remark", `${sentence(words)}.`)),
  );
}

/** @type {(call: Inspection, verdict?: Attempt) => Child} */
function details(call, verdict) {
  const { id, context, status, stop } = call;
  const flags = [
    call.purpose !== "step" && badge(`${spelled(call.purpose)} call`),
    call.cut && badge(spelled(call.cut), "info"),
    status !== 200 && badge(status === null ? "No answer" : `Status ${status}`, "bad"),
    stop && !["end_turn", "tool_call", "error"].includes(stop) && badge(spelled(stop), "warn"),
  ];
  const raw = h("a", { href: `api/calls/${id}/raw`, download: `call-${id}.json` }, "Download the forwarded body");
  return [
    h("p.remark", flags, dotted(moment(call.at), call.model, `${(call.duration_ms / 1000).toFixed(1)} s`)),
    facts(call),
    call.break && breakBox(call.break, call.subscription),
    call.decision && h("p.remark", `Decision: ${call.decision}`),
    context
      ? [
          shares(context),
          edits(id, context, verdict),
          h("header", h("h3", "Largest items"), h("div.aside", "Tokens of parts are estimates")),
          some(context.largest, 5, (entry) => item(id, entry)),
          h("p.remark", raw),
        ]
      : empty("This call's request is not stored."),
  ];
}

/** @param {(call: string) => unknown} choose */
export function callPanel(choose) {
  /** @type {Surroundings} */
  let around = {};
  let shown = "";
  const before = h("button", { "aria-label": "Previous call", click: () => around.before && choose(around.before) }, "←");
  const after = h("button", { "aria-label": "Next call", click: () => around.after && choose(around.after) }, "→");
  const [title, body] = [h("h2", "Call"), h("div")];
  const node = h("section.card.call", { "aria-label": "Call" }, h("header", title, h("div.buttons", before, after)), body);
  return {
    node,
    /** Scrolls just enough to show the call's first lines. */
    reveal: () => (body.querySelector(".break") ?? title).scrollIntoView({ block: "nearest" }),
    /** @type {(id: string, surroundings: Surroundings) => Promise<void>} */
    async show(id, surroundings) {
      around = surroundings;
      before.toggleAttribute("disabled", !around.before);
      after.toggleAttribute("disabled", !around.after);
      if (id === shown) return;
      shown = id;
      try {
        /** @type {Inspection} */
        const call = await get(`api/calls/${encodeURIComponent(id)}`);
        if (id !== shown) return;
        replace(title, `Call ${grouped(call.number)}`);
        replace(body, details(call, around.verdict));
      } catch (error) {
        if (id !== shown) return;
        shown = "";
        replace(title, "Call");
        replace(body, banner("bad", sentence(reason(error))));
      }
    },
  };
}
