// Numbers as people read them, by the command line's rules: `~` marks an estimate, and `+` unpriced calls.
/** @import { Doubts, Portion } from "./types.js" */

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CENTS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const MOMENT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const TIME = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} count */
export const grouped = (count) => WHOLE.format(count);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | null} count */
export function tokens(count) {
  if (count === null) return "?";
  if (count < 1000) return grouped(count);
  if (count < 999_500) return `${Number((count / 1e3).toFixed(count < 9950 ? 1 : 0))}k`;
  return count < 999_950_000 ? `${Number((count / 1e6).toFixed(1))}M` : `${Number((count / 1e9).toFixed(1))}B`;
}

/** @param {number | null} usd */
export function dollars(usd) {
  if (usd === null) return "unknown";
  const size = Math.abs(usd);
  return `${usd <= -0.00005 ? "-" : ""}$${size < 0.1 && size > 1e-9 ? size.toFixed(4) : CENTS.format(size)}`;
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
export const estimate = (usd, paid, doubts) => (amount(paid, doubts) === "unknown" ? "unknown" : `~${dollars(usd)}`);

/** @param {number | null} share */
export const percent = (share) => (share === null ? "unknown" : `${Math.round(share * 100)}%`);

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

/** @param {number} at */
export const moment = (at) => MOMENT.format(at * 1000);

/**
 * With the day, unless it is today.
 * @type {(at: number, now: number) => string}
 */
export const clockTime = (at, now) =>
  new Date(at * 1000).toDateString() === new Date(now * 1000).toDateString() ? TIME.format(at * 1000) : moment(at);

/** @param {[number, number] | null} range The least and the most. */
export function percentRange(range) {
  if (range === null) return "unknown";
  const decimals = range.every((part) => Math.abs(part) < 0.0295) ? 1 : 0;
  const [least, most] = range.map((part) => Number((part * 100).toFixed(decimals)).toFixed(decimals));
  return least === most ? `~${least}%` : least.startsWith("-") ? `~${least}% to ${most}%` : `~${least}–${most}%`;
}

/** @param {number} seconds */
export function windowName(seconds) {
  const hours = Math.round(seconds / 3600);
  if (hours === 0) return `${duration(seconds)} window`;
  return hours === 168 ? "week" : hours < 48 ? `${hours}-hour window` : `${Math.floor(hours / 24)}-day window`;
}

/** @param {Portion | null} part */
export function portion(part) {
  if (part === null) return "unknown";
  const { least, most, window_seconds } = part;
  if (most >= 2) return `~${least.toFixed(1)}–${most.toFixed(1)} × the ${windowName(window_seconds)}`;
  return `${percentRange([least, most])} of a ${windowName(window_seconds)}`;
}

/** @param {string} date As in `2027-01-31`. */
export const day = (date) => DAY.format(new Date(date));

/** @param {string} text */
export const sentence = (text) => (text.startsWith("longhaul") ? text : text.charAt(0).toUpperCase() + text.slice(1));

/** @param {string} name As in `system_changed`. */
export const spelled = (name) => sentence(name.replaceAll("_", " "));

/** @param {(string | false | null | undefined)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
