// Numbers as people read them, by the command line's rules: `~` marks an estimate, and `+` unpriced calls.
/** @import { Doubts, Viewer } from "./types.js" */

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CENTS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

let [timeZone, thisYear] = ["UTC", 0];

/**
 * Days are the proxy's, so times are given in its zone too.
 * @param {Viewer} viewer
 */
export function setCalendar({ zone: name, today }) {
  [timeZone, thisYear] = [name, Number.parseInt(today)];
}

export const zone = () => (/^[+-]/.test(timeZone) ? `UTC${timeZone}` : timeZone.replace("Etc/UTC", "UTC"));

/**
 * Halves round away from zero, by the same arithmetic as the command line's.
 * @type {(number: number, decimals: number) => number}
 */
const rounded = (number, decimals) => (Math.sign(number) * Math.round(Math.abs(number) * 10 ** decimals)) / 10 ** decimals + 0;

/** @param {number} count */
export const grouped = (count) => WHOLE.format(count);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | null} count */
export function tokens(count) {
  if (count === null) return "?";
  if (count < 1000) return grouped(count);
  const [unit, mark] = count < 999_500 ? [1e3, "k"] : count < 999_950_000 ? [1e6, "M"] : [1e9, "B"];
  const decimals = count >= 9950 && mark === "k" ? 0 : 1;
  return rounded(count / unit, decimals).toFixed(decimals) + mark;
}

/** @param {number | null} usd */
export function dollars(usd) {
  if (usd === null) return "unknown";
  const size = Math.abs(usd);
  return `${usd <= -0.00005 ? "-" : ""}$${size < 0.1 && size > 1e-9 ? rounded(size, 4).toFixed(4) : CENTS.format(rounded(size, 2))}`;
}

/** @type {(usd: number, doubts: Doubts) => string} */
export function amount(usd, { unpriced_calls, estimated_calls }) {
  if (unpriced_calls > 0 && usd === 0) return "unknown";
  return `${estimated_calls > 0 ? "~" : ""}${dollars(usd)}${unpriced_calls > 0 ? "+" : ""}`;
}

/**
 * A figure that rests on the direct run, which is always an estimate.
 * @type {(usd: number, paid: number, doubts: Doubts) => string}
 */
export const estimate = (usd, paid, doubts) => (amount(paid, doubts) === "unknown" ? "unknown" : `~${dollars(usd).replace(/^-(.*)/, "$1 loss")}`);

/** @param {number | null} share */
export const percent = (share) => (share === null ? "unknown" : `${rounded(share * 100, 0)}%`);

/** @type {(part: number, whole: number) => number | null} */
export const share = (part, whole) => (whole > 0 ? part / whole : null);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @type {(at: number, now: number) => string} */
export const ago = (at, now) => (now - at < 120 ? "just now" : `${duration(now - at)} ago`);

/** @type {(date: Date) => Intl.DateTimeFormatOptions} */
const dayParts = (date) => ({ month: "short", day: "numeric", year: date.getUTCFullYear() === thisYear ? undefined : "numeric" });

/** @param {number} at */
export function moment(at) {
  const date = new Date(at * 1000);
  return date.toLocaleString(undefined, { ...dayParts(date), hour: "numeric", minute: "2-digit", timeZone, timeZoneName: "short" });
}

/** @param {string} date As in `2027-01-31`. */
export const day = (date) => new Date(date).toLocaleDateString(undefined, { ...dayParts(new Date(date)), timeZone: "UTC" });

/** @param {string} text */
export const sentence = (text) => (text.startsWith("longhaul") ? text : text.charAt(0).toUpperCase() + text.slice(1));

/** @param {string} name As in `system_changed`. */
export const spelled = (name) => sentence(name.replaceAll("_", " "));

/** @param {(string | false | null | undefined)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
