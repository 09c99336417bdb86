// A subscription's meters, and estimates in its quota.
import { h } from "./dom.js";
import { card, line, meter, tile } from "./parts.js";
import { counted, dotted, moment, percent, sentence } from "./words.js";
/** @import { Account, Child, Estimate, Meter, Statement } from "./types.js" */

/** @type {(gauge: Meter) => HTMLElement} */
function meterRow({ name: window, used, resets_at, limit_at, has_reset }) {
  const name = sentence(window);
  if (has_reset) return h("div.row", line(name, `It was ${percent(used)} used, and has reset since`, "unknown"));
  const note = dotted(
    resets_at !== null && `Resets ${moment(resets_at)}`,
    limit_at !== null && `At this pace the limit comes at ${moment(limit_at)}`,
  );
  const tone = used >= 1 ? "bad" : limit_at === null ? "good" : "warn";
  return h("div.row.gauge", line(name, note, `${percent(used)} used`), meter(used, 1, tone));
}

/** @type {(account: Account) => HTMLElement} */
const accountCard = ({ name, at, meters, overage }) =>
  card(
    `Quota of ${name}`,
    `As the provider gave it on ${moment(at)}`,
    meters.map(meterRow),
    overage && h("div.row", line("In overage", "The plan is used up, and calls are billed on top of it", "")),
  );

const UNSIZED = "The meter has not yet moved enough to tell a window's size";

/** @param {Estimate} estimate */
function estimateCard({ name, calls, used, saved, saving_words, lost_to_breaks }) {
  return card(
    `Estimated quota on ${name}`,
    `${counted(calls, "call")}; the vendor does not publish its weights`,
    h("div.row", line("Used", !used && UNSIZED, used?.words ?? "unknown")),
    h("div.row", line("Saved", saved?.words, `${saving_words ?? "An unknown share"} of a direct run's`)),
    h("div.row", line("Lost to cache breaks", null, lost_to_breaks?.words ?? "unknown")),
  );
}

/** @type {(statement: Statement) => Child} */
export const quotaCards = ({ accounts, quota_estimates }) =>
  accounts.length + quota_estimates.length > 0 &&
  h("div.columns.even", accounts.map(accountCard), quota_estimates.map(estimateCard));

/** @type {(estimate: Estimate, equivalent: string) => HTMLElement[]} */
export function quotaTiles({ used, saved, saving, saving_words }, equivalent) {
  const [figure, rest] = (used?.words ?? "unknown").split(/ (?=of|×)/);
  const tone = saving && saving[0] > 0 ? "good" : saving && saving[1] < 0 ? "bad" : "plain";
  return [
    tile("Quota used", figure, dotted(rest ?? UNSIZED, `${equivalent} API-equivalent`)),
    tile("Quota saved", saving_words ?? "unknown", dotted("Of a direct run's, estimated", saved?.words), tone),
  ];
}
