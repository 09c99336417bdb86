// One bill: its headline figures and its lines.
import { h } from "./dom.js";
import { card, line, meter, tile } from "./parts.js";
import { amount, counted, dollars, dotted, estimate, grouped, percent, share, tokens } from "./words.js";
/** @import { Advice, BestChange, Bill, Cost, Doubts } from "./types.js" */

/**
 * Spend and subscription use are never added up. This gives whichever of them has calls.
 * @param {Cost} cost
 */
export function billings(cost) {
  return [false, true]
    .map((subscription) => ({
      subscription,
      bill: subscription ? cost.subscription : cost,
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

/** @type {(paid: number, direct: number, doubts: Doubts) => HTMLElement} */
export function savingTile(paid, direct, doubts) {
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
    savingTile(bill.total_usd, bill.direct_estimate_usd, bill),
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
  const net = bill.keep_warm_calls > 0 && `net of their cost, they saved ${about(bill.keep_warm_net_usd)}`;
  const verdict = bill.keep_warm_forgone_usd > 0 ? "What it would have saved, net," : "It would have lost money";
  const forgone = line("Keep-warm, if on", `${verdict} while it was off`, about(bill.keep_warm_forgone_usd));
  const [least, most] = [bill.direct_estimate_usd, bill.direct_estimate_at_most_usd].map(about);
  const doubt = least !== most && `at most ${most}`;
  return card(
    "The bill",
    null,
    paid("The agent's calls", bill.calls - bill.summary_calls - bill.keep_warm_calls - bill.check_calls, bill.agent_usd),
    paid("longhaul's summaries", bill.summary_calls, bill.summary_usd),
    paid("longhaul's keep-warm", bill.keep_warm_calls, bill.keep_warm_usd, net),
    bill.check_calls > 0 && paid("Quizzes and checks", bill.check_calls, bill.check_usd),
    h("div.row", line("Without longhaul", dotted("Estimated, with the harness's own caching", doubt), least)),
    bill.keep_warm_forgone_usd !== 0 && h("div.row", forgone),
  );
}

const CAUSES = {
  output_usd: "Output",
  new_input_usd: "New input",
  carrying_usd: "Carrying the context",
  pauses_usd: "Pauses",
  other_breaks_usd: "Other cache breaks",
  harness_compactions_usd: "The harness's compactions",
  own_calls_usd: "longhaul's own calls",
  fees_usd: "Tool fees and other charges",
};

/** @type {(bill: Bill, change: BestChange | null) => HTMLElement | false} */
export function causesCard({ causes, total_usd }, change) {
  const parts = Object.entries(CAUSES).map(([key, name]) => ({ name, usd: causes[key] }));
  const rows = parts
    .filter(({ usd }) => usd > 0)
    .sort((one, other) => other.usd - one.usd)
    .map(({ name, usd }) => h("div.row", line(name, percent(share(usd, total_usd)), dollars(usd))));
  const note = change && dotted(change.advice.replaceAll("`", ""), change.assuming && `with ${change.assuming}`);
  const advice = change && h("div.row", line("The one change that would save most", note, `~${dollars(change.usd)}`));
  return total_usd > 0 && card("By cause", null, rows, advice);
}

export const subscriptionHeading = () =>
  h("div.heading.minor", h("h2", "Subscription use"), h("p", "Dollars here are what these calls would cost on the API, not spend."));
