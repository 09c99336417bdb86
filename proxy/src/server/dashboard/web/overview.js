// The first page: spend, the net saving and where it comes from, the dearest breaks and the newest conversations.
import { link, period, since } from "./address.js";
import { ask } from "./api.js";
import { billLines, billTiles, billings, causesCard, subscriptionHeading } from "./bill.js";
import { adviceCard, breakLink } from "./breaks.js";
import { budgetCard } from "./budget.js";
import { conversationTable } from "./conversations.js";
import { dailyChart } from "./days.js";
import { h, live } from "./dom.js";
import { holdoutCard } from "./effect.js";
import { warnings } from "./notices.js";
import { card, headingWithPeriod, noCalls } from "./parts.js";
import { promptsCard } from "./prompts.js";
import { quotaCards } from "./quota.js";
/** @import { Advice, Allowance, BreakRow, Conversation, Page, Prompts, Statement } from "./types.js" */

const [LISTED, NEWEST] = [5, 8];

/** @param {{ cost: Statement, advice: Advice[], prompts: Prompts, budget: Allowance[], today: string, isNew: boolean }} data */
function money({ cost, advice, prompts, budget, today, isNew }) {
  const sections = billings(cost).map(({ bill, rows, subscription, causes, change }, index) => [
    subscription && subscriptionHeading(),
    billTiles(bill, subscription, advice),
    index === 0 && [quotaCards(cost), promptsCard(prompts), budgetCard(budget)],
    h("div.columns", period() === "today" ? causesCard(causes, change) : dailyChart(rows, today), billLines(bill)),
  ]);
  if (sections.length > 0) return [sections, holdoutCard(cost.holdout)];
  if (!isNew) return [noCalls("No call"), quotaCards(cost), budgetCard(budget)];
  return h(
    "section.card.welcome",
    h("h2", "No call yet"),
    h("p", "Start an agent through longhaul, and its calls appear here as they happen."),
    h("pre", "longhaul run claude\nlonghaul import   # or bring in past conversations"),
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
        ask("api/cost", days),
        ask("api/prompts", days),
        ask("api/budget"),
        ask("api/notices", days),
        ask("api/breaks", { ...days, order: "dearest", limit: LISTED }),
        ask("api/advice", days),
        ask("api/conversations", { order: "family", limit: NEWEST }),
      ]);
      bills.show({ cost, advice, prompts, budget: budget.allowances, today, isNew: rows.length === 0 });
      notes.show(notices);
      breaks.show({ dearest, advice });
      conversations.show({ rows: rows.slice(0, 2 * NEWEST), now });
    },
  };
}
