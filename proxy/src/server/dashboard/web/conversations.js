// The list of conversations.
import { here, link, linkTo, note, noted } from "./address.js";
import { get } from "./api.js";
import { h, live } from "./dom.js";
import { empty, meter, path, table } from "./parts.js";
import { ago, amount, dotted, grouped, percent, portion, sentence, share, tokens } from "./words.js";
/** @import { Child, Conversation, Page } from "./types.js" */

const PAGE_ROWS = 100;
const TYPING_REST_MS = 200;

/**
 * Sub-agents and forks come right after their parent.
 * @param {Conversation[]} rows
 */
function asTree(rows) {
  const listed = new Set(rows.map((row) => row.id));
  const children = Map.groupBy(rows, (row) => (row.parent && listed.has(row.parent) ? row.parent : null));
  /** @type {(parent: string | null) => { row: Conversation, isChild: boolean }[]} */
  const under = (parent) => (children.get(parent) ?? []).flatMap((row) => [{ row, isChild: !!parent }, ...under(row.id)]);
  return under(null);
}

/**
 * Spend and subscription use are never added up.
 * @type {(row: Conversation) => Child}
 */
function costOf({ spend, equivalent, quota }) {
  const [spent, used] = [amount(spend.usd, spend), amount(equivalent.usd, equivalent)];
  if (equivalent.calls === 0) return spent;
  if (spend.calls > 0) return [spent, h("small", `and ${quota?.used ? portion(quota.used) : `${used} API-equivalent`}`)];
  return quota?.used ? portion(quota.used) : [used, h("small", "API-equivalent")];
}

/** @type {(rows: Conversation[], now: number) => HTMLElement} */
export function conversationTable(rows, now) {
  /** @type {(entry: { row: Conversation, isChild: boolean }) => Child[]} */
  const cells = ({ row, isChild }) => [
    h(
      isChild ? "a.name.child" : "a.name",
      { href: linkTo(row.id) },
      h("span", row.title || "(no title)"),
      h("small.facts-line", h("span", dotted(row.parent && !isChild && "Sub-agent or fork", row.harness, row.model)), row.project && path(row.project)),
      row.said &&
        h(
          "small.said",
          h("b", `${sentence(row.said.speaker)}${row.said.rewound ? ", rewound" : ""}: `),
          row.said.excerpt,
        ),
    ),
    grouped(row.calls),
    [`${tokens(row.prompt_tokens)} / ${tokens(row.window)}`, meter(row.prompt_tokens ?? 0, row.window ?? 0)],
    percent(share(row.cache_read, row.cache_reported)),
    costOf(row),
    ago(row.active_at, now),
  ];
  return table(["Conversation", ">Calls", ">Context", ">Hit rate", ">Cost", ">Active"], asTree(rows).map(cells));
}

/**
 * `rows` has one more than a page where there is a further page.
 * @param {{ rows: Conversation[], now: number, q: string, offset: number }} data
 */
function listing({ rows, now, q, offset }) {
  /** @type {(text: string, to: number) => HTMLElement} */
  const turn = (text, to) => h("a", { href: link("conversations", { ...(q && { q }), ...(to > 0 && { offset: String(to) }) }) }, text);
  const [shown, hasOlder] = [rows.slice(0, PAGE_ROWS), rows.length > PAGE_ROWS];
  const none = offset > 0 ? "There are no more." : q ? "No conversation matches." : "No conversation yet.";
  return [
    shown.length > 0 ? conversationTable(shown, now) : empty(none),
    (offset > 0 || hasOlder) &&
      h(
        "nav.pager",
        { "aria-label": "More conversations" },
        offset > 0 && turn("← Newer", offset - PAGE_ROWS),
        shown.length > 0 && h("small", `${grouped(offset + 1)} to ${grouped(offset + shown.length)}`),
        hasOlder && turn("Older →", offset + PAGE_ROWS),
      ),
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
      const asked = { q: words(), offset: noted("offset") };
      list.show({ ...asked, now, rows: await get("api/conversations", { ...asked, limit: PAGE_ROWS + 1 }) });
    },
  };
}
