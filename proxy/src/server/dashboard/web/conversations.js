// The list of conversations.
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { h, live } from "./dom.js";
import { empty, meter, table } from "./parts.js";
import { ago, amount, dotted, grouped, percent, portion, share, tokens } from "./words.js";
/** @import { Child, Conversation, Page } from "./types.js" */

const MOST_SEARCHED = 1000;
const MOST_SHOWN = 200;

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

/** @type {(rows: Conversation[], now: number) => HTMLElement} */
export function conversationTable(rows, now) {
  /** @type {(entry: { row: Conversation, isChild: boolean }) => Child[]} */
  const cells = ({ row, isChild }) => [
    h(
      isChild ? "a.name.child" : "a.name",
      { href: linkTo(row.id) },
      h("span", row.title || "(no title)"),
      h("small", dotted(row.harness, row.model, row.project)),
    ),
    grouped(row.calls),
    [`${tokens(row.prompt_tokens)} / ${tokens(row.window)}`, meter(row.prompt_tokens ?? 0, row.window ?? 0)],
    percent(share(row.cache_read, row.cache_reported)),
    row.quota?.used ? portion(row.quota.used) : [amount(row.usd, row), row.subscription && h("small", "API-equivalent")],
    ago(row.active_at, now),
  ];
  return table(["Conversation", ">Calls", ">Context", ">Hit rate", ">Cost", ">Active"], asTree(rows).map(cells));
}

/** @returns {Page} */
export function conversationsPage() {
  /** @type {{ rows: Conversation[], now: number }} */
  let all = { rows: [], now: 0 };
  const list = live((/** @type {typeof all} */ { rows, now }) => {
    if (rows.length === 0) return empty(all.rows.length > 0 ? "No conversation matches." : "No conversation yet.");
    const rest = `The newest ${MOST_SHOWN} are shown. The filter looks at the newest ${grouped(MOST_SEARCHED)}.`;
    return [conversationTable(rows.slice(0, MOST_SHOWN), now), rows.length > MOST_SHOWN && empty(rest)];
  });
  const filter = /** @type {HTMLInputElement} */ (
    h("input", { type: "search", placeholder: "Title, project, model or id", "aria-label": "Filter", input: show })
  );
  function show() {
    const words = filter.value.toLowerCase().split(" ");
    const rows = all.rows.filter((row) => {
      const text = dotted(row.id, row.title, row.harness, row.model, row.project).toLowerCase();
      return words.every((word) => text.includes(word));
    });
    list.show({ rows, now: all.now });
  }
  return {
    node: h("div.page", h("div.heading", h("h1", "Conversations"), filter), h("section.card", list.node)),
    async load({ now }) {
      all = { rows: await get("api/conversations", { limit: MOST_SEARCHED }), now };
      show();
    },
  };
}
