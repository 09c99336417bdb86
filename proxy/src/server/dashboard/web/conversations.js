// The list of conversations.
import { here, linkHereWith, linkTo, note, noted } from "./address.js";
import { ask } from "./api.js";
import { h, live } from "./dom.js";
import { choice, empty, meter, path, table } from "./parts.js";
import { ago, amount, dotted, grouped, percent, sentence, share, tokens } from "./words.js";
/** @import { Child, Conversation, Page } from "./types.js" */

const FAMILIES = 100;
const TYPING_REST_MS = 200;

/**
 * Spend and subscription use are never added up.
 * @type {(row: Conversation) => Child}
 */
function costOf({ spend, equivalent, quota }) {
  const [spent, used] = [amount(spend.usd, spend), amount(equivalent.usd, equivalent)];
  if (equivalent.calls === 0) return spent;
  if (spend.calls > 0) return [spent, h("small", `and ${quota?.used?.words ?? `${used} API-equivalent`}`)];
  return quota?.used?.words ?? [used, h("small", "API-equivalent")];
}

/** @type {(rows: Conversation[], now: number) => HTMLElement} */
export function conversationTable(rows, now) {
  /** @type {(row: Conversation) => Child[]} */
  const cells = (row) => [
    h(
      row.depth ? "a.name.child" : "a.name",
      { href: linkTo(row.id) },
      h("span", row.title || "(no title)"),
      h("small.facts-line", h("span", dotted(row.parent && !row.depth && "Sub-agent or fork", row.imported_calls > 0 && "Imported", row.harness !== "unknown" && row.harness, row.model)), row.project && path(row.project)),
      row.said &&
        h(
          "small.said",
          h("b", `${sentence(row.said.speaker)}${row.said.rewound ? ", rewound" : ""}: `),
          row.said.excerpt,
        ),
    ),
    grouped(row.calls),
    [`${tokens(row.prompt_tokens)} / ${tokens(row.limit)}`, meter(row.prompt_tokens ?? 0, row.limit ?? 0)],
    percent(share(row.cache_read, row.cache_reported)),
    costOf(row),
    ago(row.active_at, now),
  ];
  return table(["Conversation", ">Calls", ">Context", ">Hit rate", ">Cost", ">Active"], rows.map(cells));
}

/**
 * `rows` has one family more than a page where there is a further page.
 * @param {{ rows: Conversation[], now: number, q: string, order: string, offset: number }} data
 */
function listing({ rows, now, q, order, offset }) {
  /** @type {(text: string, to: number) => HTMLElement} */
  const turn = (text, to) => h("a", { href: linkHereWith("offset", String(to)), "data-key": text }, text);
  const next = rows.filter((row) => !row.depth).at(FAMILIES);
  const none = offset > 0 ? "There are no more." : q ? "No conversation matches." : "No conversation yet.";
  const turns = [offset > 0 && turn("← Previous", offset - FAMILIES), next && turn("Next →", offset + FAMILIES)];
  return [
    q && choice("Order", "order", order, { best: "Best match", family: "Newest" }),
    rows.length > 0 ? conversationTable(rows.slice(0, next && rows.indexOf(next)), now) : empty(none),
    turns.some(Boolean) && h("nav.pager", { "aria-label": "More conversations" }, turns),
  ];
}

/**
 * @param {() => void} reload
 * @returns {Page}
 */
export function conversationsPage(reload) {
  const list = live(listing);
  const words = () => here().query.get("q") ?? "";
  const filter = /** @type {HTMLInputElement} */ (
    h("input", { type: "search", value: words(), placeholder: "Words said, project, model or id", "aria-label": "Search", input })
  );
  let timer = 0;
  function input() {
    note("q", ...(filter.value ? [filter.value] : []));
    note("offset");
    clearTimeout(timer);
    timer = window.setTimeout(reload, TYPING_REST_MS);
  }
  return {
    node: h("div.page", h("div.heading", h("h1", "Conversations"), filter), h("section.card", list.node)),
    async load({ now }) {
      const asked = { q: words(), order: here().query.get("order") ?? "best", offset: noted("offset") };
      list.show({ ...asked, now, rows: await ask("api/conversations", { ...asked, limit: FAMILIES + 1 }) });
    },
  };
}
