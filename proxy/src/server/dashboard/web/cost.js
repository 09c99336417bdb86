// Cost, hit rate and breaks by day, model, harness, project, machine, conversation or tenant.
import { here, linkTo, since } from "./address.js";
import { ask } from "./api.js";
import { billings, callsWithDoubts, causesCard, subscriptionHeading } from "./bill.js";
import { h, live } from "./dom.js";
import { card, choice, empty, headingWithPeriod, meter, noCalls, path, table } from "./parts.js";
import { quotaCards } from "./quota.js";
import { amount, dollars, dotted, estimate, grouped, percent, sentence, tokens, zone } from "./words.js";
/** @import { Bill, Child, CostRow, Page, Statement, TenantCost } from "./types.js" */

const GROUPINGS = ["day", "model", "harness", "project", "machine", "conversation"];
const MOST_ROWS = 200;

/** @type {(by: string, rows: { name: Child, bill: Bill }[]) => Child} */
function billTable(by, rows) {
  const top = rows.reduce((most, { bill }) => Math.max(most, bill.total_usd), 0);
  const cells = rows.slice(0, MOST_ROWS).map(({ name, bill }) => [
    name,
    grouped(bill.calls),
    tokens(bill.input_tokens + bill.cache_read_tokens + bill.cache_write_tokens),
    percent(bill.hit_rate),
    grouped(bill.breaks),
    [amount(bill.total_usd, bill), meter(bill.total_usd, top)],
    bill.imported_calls === bill.calls ? "none" : estimate(bill.net_saving_usd, bill.total_usd, bill),
  ]);
  return [
    table([sentence(by), ">Calls", ">Prompt", ">Hit rate", ">Breaks", ">Cost", ">Net saving"], cells),
    rows.length > MOST_ROWS && empty(`${grouped(rows.length - MOST_ROWS)} more are in longhaul cost --by ${by} --csv.`),
  ];
}

/** @type {(by: string, row: CostRow) => { name: Child, bill: Bill }} */
function named(by, bill) {
  if (bill.forgotten) return { name: h("span.name", h("span", "(forgotten or expired)"), h("small", bill.key.slice(0, 8))), bill };
  if (by === "project" && bill.key) return { name: h("span.name", path(bill.key)), bill };
  const text = h("span", bill.title || bill.key || (by === "conversation" ? "(one-off calls)" : "(unknown)"));
  return { name: bill.title === undefined ? h("span.name", text) : h("a.name", { href: linkTo(bill.key) }, text), bill };
}

/** @param {{ by: string, cost: Statement }} data */
function grouping({ by, cost }) {
  const sections = billings(cost).map(({ bill, rows, subscription, causes, change }) => [
    subscription && subscriptionHeading(),
    card(
      `${amount(bill.total_usd, bill)} ${subscription ? "API-equivalent" : "spent"}`,
      dotted(callsWithDoubts(bill), `days in ${zone()}`),
      billTable(by, (by === "day" ? rows.toReversed() : rows).map((row) => named(by, row))),
    ),
    causesCard(causes, change),
  ]);
  return [sections.length > 0 ? sections : noCalls("No call"), quotaCards(cost)];
}

/** @param {TenantCost[]} tenants */
function byTenant(tenants) {
  const spend = tenants.map((bill) => {
    const today = `${dollars(bill.spent_today_usd)} today${bill.daily_usd === null ? "" : ` of ${dollars(bill.daily_usd)}`}`;
    const note = dotted(today, ...new Set(bill.rows.map((row) => row.key)));
    return { name: h("span.name", h("span", bill.tenant), h("small", note)), bill };
  });
  const subscribed = tenants
    .filter((cost) => cost.subscription.calls > 0)
    .map((cost) => ({ name: h("span.name", h("span", cost.tenant)), bill: cost.subscription }));
  return [
    card("Spend", null, billTable("tenant", spend)),
    subscribed.length > 0 && [subscriptionHeading(), card("API-equivalent", null, billTable("tenant", subscribed))],
  ];
}

/** @returns {Page} */
export function costPage() {
  const by = here().query.get("by") ?? "model";
  const choices = live((/** @type {string[]} */ names) =>
    choice("Group by", "by", by, Object.fromEntries(names.map((name) => [name, sentence(name)]))),
  );
  const [groups, tenants] = [live(grouping), live(byTenant)];
  return {
    node: h("div.page", headingWithPeriod("Cost"), choices.node, groups.node, tenants.node),
    async load({ sees_tenants }) {
      choices.show(sees_tenants ? [...GROUPINGS, "tenant"] : GROUPINGS);
      if (by === "tenant") tenants.show(await ask("api/tenants", { since: since() }));
      else groups.show({ by, cost: await ask("api/cost", { since: since(), by }) });
    },
  };
}
