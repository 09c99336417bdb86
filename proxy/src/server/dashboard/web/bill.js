// One bill: its headline figures and its lines.
import { h, sized } from "./dom.js";
import { card, line, meter, tile, withCode } from "./parts.js";
import { amount, counted, dollars, dotted, estimate, grouped, percent, share, tokens } from "./words.js";
/** @import { Advice, BestChange, Bill, Doubts, Share, Statement } from "./types.js" */

/**
 * Spend and subscription use are never added up. This gives whichever of them has calls.
 * @param {Statement} cost
 */
export function billings(cost) {
  return [false, true]
    .map((subscription) => ({
      subscription,
      bill: subscription ? cost.subscription : cost,
      causes: subscription ? cost.subscription_by_cause : cost.by_cause,
      change: subscription ? cost.subscription_best_change : cost.best_change,
      rows: cost.rows.filter((row) => row.subscription === subscription),
    }))
    .filter(({ bill }) => bill.calls > 0);
}

/** @param {Doubts & { calls: number }} bill */
export const callsWithDoubts = ({ calls, unpriced_calls, estimated_calls }) =>
  dotted(
    counted(calls, "call"),
    unpriced_calls > 0 && `${grouped(unpriced_calls)} unpriced (+)`,
    estimated_calls > 0 && `${grouped(estimated_calls)} with estimated tokens (~)`,
  );

/** @type {(paid: number, direct: number, doubts: Doubts, isImported: boolean) => HTMLElement} */
export function savingTile(paid, direct, doubts, isImported) {
  if (isImported) return tile("Net saving", "None", withCode("Imported from logs. `longhaul replay` shows what it would have been"));
  const [saving, part] = [direct - paid, share(Math.abs(direct - paid), direct)];
  const isSame = Math.abs(saving) < 0.00005;
  const compared = isSame ? "The same as" : `${percent(part)} ${saving > 0 ? "less" : "more"} than`;
  const note = part === null ? "Against a run without longhaul" : `${compared} ~${dollars(direct)} without longhaul`;
  return tile("Net saving", estimate(saving, paid, doubts), note, isSame ? "plain" : saving > 0 ? "good" : "bad");
}

/** @type {(rate: number | null, read: number) => HTMLElement} */
export const hitRateTile = (rate, read) =>
  tile(
    "Cache hit rate",
    percent(rate),
    rate === null ? "No provider gave cache figures" : [meter(rate, 1), `${tokens(read)} tokens read from cache`],
  );

/** @type {(bill: Bill, subscription: boolean, advice: Advice[]) => HTMLElement} */
export function billTiles(bill, subscription, advice) {
  const unpriced = advice.some((group) => group.subscription === subscription && group.unpriced_breaks > 0);
  const lost = amount(bill.break_usd, { unpriced_calls: Number(unpriced), estimated_calls: 0 });
  return h(
    "div.tiles",
    tile(subscription ? "API-equivalent" : "Spend", amount(bill.total_usd, bill), callsWithDoubts(bill)),
    savingTile(bill.total_usd, bill.direct_estimate_usd, bill, bill.imported_calls === bill.calls),
    hitRateTile(bill.hit_rate, bill.cache_read_tokens),
    tile("Cache breaks", grouped(bill.breaks), bill.breaks > 0 ? `Their cost: ${lost}` : "Nothing was lost"),
  );
}

/** @param {Bill} bill */
export function billLines(bill) {
  /** @type {(title: string, calls: number, usd: number, note?: string | false) => HTMLElement} */
  const paid = (title, calls, usd, note) =>
    h("div.row", line(title, dotted(counted(calls, "call"), note), calls > 0 ? amount(usd, bill) : dollars(0)));
  /** @param {number} usd */
  const about = (usd) => estimate(usd, bill.total_usd, bill);
  const net = bill.keep_warm_calls > 0 && `net of their cost, their saving is ${about(bill.keep_warm_net_usd)}`;
  const forgone = line("Keep-warm, if on", "Its net saving while it was off", about(bill.keep_warm_forgone_usd));
  const [least, most] = [bill.direct_estimate_usd, bill.direct_estimate_at_most_usd].map(about);
  const doubt = least !== most && `at most ${most}`;
  return card(
    "The bill",
    null,
    paid("The agent's calls", bill.calls - bill.summary_calls - bill.keep_warm_calls - bill.check_calls, bill.agent_usd),
    bill.imported_calls > 0 && paid("Of those, imported from logs", bill.imported_calls, bill.imported_usd, "longhaul had no part in them"),
    paid("longhaul's summaries", bill.summary_calls, bill.summary_usd),
    paid("longhaul's keep-warm", bill.keep_warm_calls, bill.keep_warm_usd, net),
    bill.check_calls > 0 && paid("Quizzes and checks", bill.check_calls, bill.check_usd),
    h("div.row", line("Without longhaul", dotted("Estimated, with the harness's own caching", doubt), least)),
    bill.keep_warm_forgone_usd !== 0 && h("div.row", forgone),
  );
}

/** @type {(causes: Share[], change: BestChange | null) => HTMLElement | false} */
export function causesCard(causes, change) {
  /** @param {Share} cause */
  const row = ({ name, usd, share: part }) =>
    usd > 0 && h("div.share", h("span", name), h("span.bars", sized(h("i.read"), part, 1)), h("b", dollars(usd)), h("small", percent(part)));
  const note = change && withCode(dotted(change.advice, change.assuming && `with ${change.assuming}`));
  const advice = change && h("div.row", line("The one change that would save most", note, `~${dollars(change.usd)}`));
  return causes.length > 0 && card("By cause", null, h("div.causes", causes.map(row)), advice);
}

export const subscriptionHeading = () =>
  h("div.heading.minor", h("h2", "Subscription use"), h("p", "Dollars here are what these calls would cost on the API, not spend."));
