// The first page: spend, the net saving and where it comes from, the dearest breaks and the newest conversations.
import { link, period, since } from "./address.js";
import { get } from "./api.js";
import { billLines, billTiles, billings, subscriptionHeading } from "./bill.js";
import { adviceCard, breakLink } from "./breaks.js";
import { budgetCard } from "./budget.js";
import { conversationTable } from "./conversations.js";
import { dailyChart } from "./days.js";
import { h, live } from "./dom.js";
import { holdoutCard } from "./effect.js";
import { warnings } from "./notices.js";
import { card, empty, headingWithPeriod } from "./parts.js";
import { promptsCard } from "./prompts.js";
import { quotaCards } from "./quota.js";
/** @import { Advice, BreakRow, Budget, Conversation, Page, Prompts, Statement } from "./types.js" */

const LISTED = 5;

/** @param {{ cost: Statement, advice: Advice[], prompts: Prompts, budget: Budget, now: number, today: string, isNew: boolean }} data */
function money({ cost, advice, prompts, budget, now, today, isNew }) {
  const sections = billings(cost).map(({ bill, rows, subscription }, index) => [
    subscription && [subscriptionHeading(), quotaCards(cost, now)],
    billTiles(bill, subscription, advice),
    index === 0 && [promptsCard(prompts), budgetCard(budget)],
    period() === "today" ? billLines(bill) : h("div.columns", dailyChart(rows, today), billLines(bill)),
  ]);
  if (sections.length > 0) return [sections, holdoutCard(cost.holdout)];
  if (!isNew) return [h("section.card", empty("No call in this period.")), budgetCard(budget)];
  return h(
    "section.card.welcome",
    h("h2", "No call yet"),
    h("p", "Start an agent through longhaul, and its calls appear here as they happen."),
    h("pre", "longhaul run claude"),
  );
}

/** @param {{ dearest: BreakRow[], advice: Advice[] }} data */
const faults = ({ dearest, advice }) =>
  dearest.length > 0 &&
  h(
    "div.columns.even",
    card("Dearest breaks", h("a", { href: link("breaks") }, "All breaks"), dearest.map(breakLink)),
    adviceCard(advice, LISTED - 1),
  );

/** @param {{ rows: Conversation[], now: number }} data */
const newest = ({ rows, now }) =>
  rows.length > 0 &&
  card("Conversations", h("a", { href: link("conversations") }, "All conversations"), conversationTable(rows, now));

/** @returns {Page} */
export function overviewPage() {
  const [bills, notes, breaks, conversations] = [live(money), live(warnings), live(faults), live(newest)];
  return {
    node: h("div.page", headingWithPeriod("Overview"), bills.node, breaks.node, notes.node, conversations.node),
    async load({ now, today }) {
      const days = { since: since() };
      const [cost, prompts, budget, notices, dearest, advice, rows] = await Promise.all([
        get("api/cost", days),
        get("api/prompts", days),
        get("api/budget"),
        get("api/notices", days),
        get("api/breaks", { ...days, order: "dearest", limit: LISTED }),
        get("api/advice", days),
        get("api/conversations", { limit: 8 }),
      ]);
      bills.show({ cost, advice, prompts, budget, now, today, isNew: rows.length === 0 });
      notes.show(notices);
      breaks.show({ dearest, advice });
      conversations.show({ rows, now });
    },
  };
}
