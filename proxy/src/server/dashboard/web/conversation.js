// One conversation: its chart, the chosen call, and its breaks and checkpoints.
import { here, linkTo, note } from "./address.js";
import { ask } from "./api.js";
import { callsWithDoubts, hitRateTile, savingTile } from "./bill.js";
import { breakLine } from "./breaks.js";
import { budgetAlarms, budgetCard } from "./budget.js";
import { callPanel } from "./call.js";
import { chart } from "./chart.js";
import { attemptsCard, checkpointsCard } from "./checkpoints.js";
import { h, live } from "./dom.js";
import { harmCard } from "./effect.js";
import { some } from "./folds.js";
import { quizzes, warnings } from "./notices.js";
import { badge, card, line, meter, tile } from "./parts.js";
import { quotaTiles } from "./quota.js";
import { amount, counted, dotted, moment, share, tokens } from "./words.js";
/** @import { BreakRow, Notice, Page, Relative, Step, Story } from "./types.js" */

/**
 * Spend and subscription use are never added up.
 * @param {Story} story
 */
function moneyTiles({ spend, equivalent, quota, calls, imported_calls }) {
  const used = amount(equivalent.usd, equivalent);
  const spent = [tile("Cost", amount(spend.usd, spend), callsWithDoubts(spend)), savingTile(spend.usd, spend.direct_usd, spend, imported_calls === calls)];
  if (equivalent.calls === 0) return spent;
  return [spend.calls > 0 && spent, quota ? quotaTiles(quota, used) : tile("API-equivalent", used, callsWithDoubts(equivalent))];
}

/** @param {Relative[]} children */
function childrenCard(children) {
  /** @param {Relative} child */
  const row = ({ id, title, active_at }) => h("a.row", { href: linkTo(id) }, line(title || "(no title)", moment(active_at)));
  return children.length > 0 && card("Sub-agents and forks", "Their cost is their own", some("children", children, 5, row));
}

/** @param {Story} story */
function head(story) {
  const size = dotted(`${story.limit === story.window ? "Window" : "Limit"} ${tokens(story.limit)}`, story.history_tokens !== null && `full history ~${tokens(story.history_tokens)}`);
  return [
    budgetAlarms(story.allowances),
    h(
      "div.heading.titled",
      h("h1", { title: story.title }, story.title || "(no title)"),
      h(
        "p",
        [story.harness, story.model, story.project, story.id.slice(0, 8)].map((fact) => fact && fact !== "unknown" && badge(fact)),
        story.imported_calls > 0 && badge(`${counted(story.imported_calls, "call")} imported from logs`, "info"),
        story.controls.paused && badge("Paused: no new edit", "warn"),
        story.controls.withdrawn && badge("Edits withdrawn", "bad"),
        story.ancestor && h("a.clipped", { href: linkTo(story.ancestor.id) }, `Its parent: ${story.ancestor.title}`),
      ),
    ),
    h(
      "div.tiles",
      moneyTiles(story),
      hitRateTile(share(story.cache_read, story.cache_reported), story.cache_read),
      tile("Context now", tokens(story.prompt_tokens), [meter(story.prompt_tokens ?? 0, story.limit ?? 0), size]),
    ),
  ];
}

/**
 * @param {string} id It may be the start of one, or `last`.
 * @returns {Page}
 */
export function conversationPage(id) {
  /** @type {Step[]} */
  let steps = [];
  /** Without one, the page follows the newest call. */
  let chosen = here().query.get("call");
  let isOpening = true;
  /** The cuts that the checkpoints were read for. */
  let cuts = -1;

  function showCall(mayPan = false) {
    const call = chosen ?? steps.at(-1)?.id;
    if (!call) return Promise.resolve();
    const index = steps.findIndex((step) => step.id === call);
    plot.show(steps, index, mayPan);
    return panel.show(call, { before: steps[index - 1]?.id, after: steps[index + 1]?.id, isFollowing: !chosen });
  }
  /** @param {string | null} call */
  function choose(call, mayPan = true) {
    chosen = call;
    note("call", ...(call ? [call] : []));
    note("y", Math.round(scrollY));
    return showCall(mayPan);
  }
  /**
   * An address that names another conversation's call leads there.
   * @param {Story} story
   */
  async function leaveForOwner(story) {
    if (!chosen || story.timeline.some((point) => point.id === chosen)) return false;
    const owner = (await ask(`api/calls/${encodeURIComponent(chosen)}`)).conversation;
    if (!owner) throw new Error("This call belongs to no conversation.");
    if (owner !== story.id && node.isConnected) location.replace(linkTo(owner, chosen));
    return owner !== story.id;
  }
  /** @param {BreakRow} row */
  const breakButton = (row) =>
    h("button.row", { "data-key": row.call, click: () => choose(row.call).then(panel.reveal) }, breakLine(row));

  const [plot, panel] = [chart(choose), callPanel(choose)];
  const [top, budgets, children] = [live(head), live(budgetCard), live(childrenCard)];
  const [checkpoints, attempts, harm] = [live(checkpointsCard), live(attemptsCard), live(harmCard)];
  const notices = live((/** @type {Notice[]} */ all) => [warnings(all), quizzes(all)]);
  const breaks = live(
    (/** @type {{ rows: BreakRow[], all: number }} */ { rows, all }) =>
      all > 0 && card(counted(all, "cache break"), "Dearest first", some("breaks", rows, 5, breakButton)),
  );
  const side = h("div.stack", [budgets, notices, children, breaks, harm, checkpoints, attempts].map((part) => part.node));
  const node = h("div.page", top.node);
  return {
    node,
    async load() {
      const address = `api/conversations/${encodeURIComponent(id)}`;
      /** @type {[Story, BreakRow[]]} */
      const [story, rows] = await Promise.all([
        ask(address),
        ask("api/breaks", { conversation: id, order: "dearest", limit: 500 }),
      ]);
      if (isOpening && (await leaveForOwner(story))) return;
      if (story.cuts !== cuts) checkpoints.show(await ask(`${address}/checkpoints`));
      if (!node.isConnected) return;
      [id, cuts, steps] = [story.id, story.cuts, story.timeline.filter((point) => point.charted)];
      document.title = `${story.title} · longhaul`;
      if (isOpening) node.append(plot.node, h("div.columns.top-aligned", panel.node, side));
      const figures = { ...story, timeline: [], summaries: [] };
      top.show(figures);
      budgets.show(story.allowances);
      notices.show(story.notices);
      children.show(story.children);
      breaks.show({ rows, all: story.breaks });
      harm.show(figures);
      attempts.show(story.summaries);
      await showCall();
      if (isOpening && chosen && !here().query.has("y")) panel.reveal();
      isOpening = false;
    },
  };
}
