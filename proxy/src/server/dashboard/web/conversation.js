// One conversation: its chart, the chosen call, and its breaks and checkpoints.
import { here, linkTo } from "./address.js";
import { get } from "./api.js";
import { callsWithDoubts, hitRateTile, savingTile } from "./bill.js";
import { breakLine } from "./breaks.js";
import { callPanel } from "./call.js";
import { chart } from "./chart.js";
import { attemptsCard, verdictAt } from "./checkpoints.js";
import { h, live } from "./dom.js";
import { harmCard } from "./effect.js";
import { badge, card, meter, quizzes, some, tile, warnings } from "./parts.js";
import { quotaTiles } from "./quota.js";
import { amount, counted, dollars, dotted, share, tokens } from "./words.js";
/** @import { BreakRow, Budget, Notice, Page, Point, Step, Story } from "./types.js" */

/** The shortest lifetime of any provider's cache. */
const PAUSE_SECONDS = 300;

/**
 * The agent's own calls. A conversation of one-off calls has only those to show.
 * @param {Point[]} timeline
 * @returns {Step[]}
 */
function stepsOf(timeline) {
  const all = timeline.map((point, index) => ({ ...point, number: index + 1, pause: 0 }));
  const steps = all.filter((point) => point.purpose === "step");
  for (const [index, step] of steps.entries()) {
    const gap = index > 0 ? step.at - steps[index - 1].at : 0;
    if (gap > PAUSE_SECONDS) step.pause = gap;
  }
  return steps.length > 0 ? steps : all;
}

/** @param {{ story: Story, budget: Budget, history: number | null }} data */
function head({ story, budget, history }) {
  const limit = budget.conversation_usd !== null && !story.subscription && `budget ${dollars(budget.conversation_usd)}`;
  const paid = amount(story.usd, story);
  const size = dotted(`Window ${tokens(story.window)}`, history !== null && `full history ~${tokens(history)}`);
  return [
    h(
      "div.heading.titled",
      h("h1", { title: story.title }, story.title || "(no title)"),
      h(
        "p",
        [story.harness, story.model, story.project, story.id.slice(0, 8)].map((fact) => fact && badge(fact)),
        story.controls.paused && badge("Paused: no new edit", "warn"),
        story.controls.withdrawn && badge("Edits withdrawn", "bad"),
        story.parent && h("a", { href: linkTo(story.parent) }, "Its parent"),
      ),
    ),
    h(
      "div.tiles",
      story.quota
        ? quotaTiles(story.quota, paid)
        : [tile("Cost", paid, dotted(callsWithDoubts(story), limit)), savingTile(story.usd, story.direct_usd, story)],
      hitRateTile(share(story.cache_read, story.cache_reported), story.cache_read),
      tile("Context now", tokens(story.prompt_tokens), [meter(story.prompt_tokens ?? 0, story.window ?? 0), size]),
    ),
  ];
}

/**
 * @param {string} id
 * @returns {Page}
 */
export function conversationPage(id) {
  /** @type {Story} */
  let story;
  /** @type {Step[]} */
  let steps = [];
  /** Until the reader chooses a call, the page follows the newest. */
  let chosen = here().query.get("call");
  let isOpening = true;

  const shown = () => chosen ?? steps.at(-1)?.id;
  function showCall() {
    const call = shown();
    if (!call) return Promise.resolve();
    const index = steps.findIndex((step) => step.id === call);
    plot.show(steps, index);
    return panel.show(call, { before: steps[index - 1]?.id, after: steps[index + 1]?.id, verdict: verdictAt(story, call) });
  }
  /** @param {string} call */
  function choose(call) {
    chosen = call;
    history.replaceState(null, "", linkTo(id, call));
    return showCall();
  }
  /** @param {BreakRow} row */
  const breakButton = (row) =>
    h("button.row", { click: () => choose(row.call).then(() => panel.reveal()) }, breakLine(row));

  const [plot, panel] = [chart(choose), callPanel(choose)];
  panel.node.addEventListener("click", () => (chosen ??= shown() ?? null));
  const [top, attempts, harm] = [live(head), live(attemptsCard), live(harmCard)];
  const notices = live((/** @type {Notice[]} */ all) => [warnings(all), quizzes(all)]);
  const breaks = live(
    (/** @type {{ rows: BreakRow[], all: number }} */ { rows, all }) =>
      all > 0 && card(counted(all, "cache break"), "Dearest first", some(rows, 5, breakButton)),
  );
  const body = [plot.node, h("div.columns.top-aligned", panel.node, h("div.stack", notices.node, breaks.node, harm.node, attempts.node))];
  const node = h("div.page", top.node);
  return {
    node,
    async load() {
      const [told, budget, rows] = await Promise.all([
        get(`api/conversations/${encodeURIComponent(id)}`),
        get("api/budget"),
        get("api/breaks", { conversation: id, order: "dearest", limit: 500 }),
      ]);
      [story, steps] = [told, stepsOf(told.timeline)];
      if (node.isConnected) document.title = `${story.title} · longhaul`;
      if (isOpening) node.append(...body);
      const size = steps.at(-1)?.history || null;
      top.show({ story: { ...story, timeline: [], summaries: [] }, budget, history: size });
      notices.show(story.notices);
      breaks.show({ rows, all: story.breaks });
      harm.show(story.harm);
      attempts.show(story.summaries);
      await showCall();
      if (isOpening && chosen) panel.reveal();
      isOpening = false;
    },
  };
}
