// The pieces that pages are made of.
import { linkHereWith, period } from "./address.js";
import { h, sized } from "./dom.js";
/** @import { Child } from "./types.js" */

/** @type {(title: string, aside: Child, ...body: Child[]) => HTMLElement} */
export const card = (title, aside, ...body) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), h("div.aside", aside)), body);

/** @type {(label: string, figure: string, note: Child, tone?: string) => HTMLElement} */
export const tile = (label, figure, note, tone = "plain") =>
  h("section.tile", { "aria-label": label }, h("h2", label), h(`p.figure.${tone}`, figure), h("div.note", note));

/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

/** @type {(part: number, whole: number, tone?: string) => HTMLElement} */
export const meter = (part, whole, tone = "good") => h("span.meter", sized(h(`span.${tone}`), part, whole));

/** @type {(...words: Child[]) => HTMLElement} */
export const empty = (...words) => h("p.empty", words);

/** @param {string} nothing */
export const noCalls = (nothing) =>
  h("section.card", empty(`${nothing} in this period. `, period() !== "all" && h("a", { href: linkHereWith("since", "all") }, "See all")));

/** @type {(tone: string, ...words: Child[]) => HTMLElement} */
export const banner = (tone, ...words) => h(`p.banner.${tone}`, { role: "alert" }, words);

/**
 * Sets what is between backticks as code.
 * @param {string} text
 */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/**
 * A path that loses its start where it does not fit, since its end tells it from others.
 * @param {string} text
 */
export const path = (text) => h("span.path", { title: text }, h("bdi", { dir: "ltr" }, text));

/**
 * A line of a list: what it is on the left, and its figures on the right.
 * @type {(title: Child, note: Child, figure?: Child, figureNote?: Child) => HTMLElement}
 */
export const line = (title, note, figure, figureNote) =>
  h("span.line", h("span.what", h("span", title), h("small", note)), h("span.sum", h("b", figure), h("small", figureNote)));

/** @type {(kind: string, label: Child) => HTMLElement} */
export const key = (kind, label) => h("span.key", h(`i.${kind}`), label);

/** @type {(label: string, name: string, chosen: string, choices: Record<string, string>) => HTMLElement} */
export const choice = (label, name, chosen, choices) =>
  h(
    "nav.choice",
    { "aria-label": label },
    Object.entries(choices).map(([value, text]) =>
      h("a", { href: linkHereWith(name, value), "data-key": `${name}-${value}`, "aria-current": value === chosen }, text),
    ),
  );

/** @param {string} title */
export const headingWithPeriod = (title) =>
  h(
    "div.heading",
    h("h1", title),
    choice("Period", "since", period(), { today: "Today", "7d": "7 days", "30d": "30 days", all: "All" }),
  );

/**
 * On a phone, each row becomes a block whose cells carry their headings.
 * @param {string[]} headings One that starts with `>` is that of a column of numbers.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const columns = headings.map((text) => ({ label: text.replace(">", ""), kind: text[0] === ">" ? "number" : "text" }));
  /** @type {(cell: Child, column: number) => HTMLElement} */
  const td = (cell, column) => h(`td.${columns[column].kind}`, { "data-label": columns[column].label }, cell);
  return h(
    "table",
    h("thead", h("tr", columns.map(({ label, kind }) => h(`th.${kind}`, label)))),
    h("tbody", rows.map((row) => h("tr", row.map(td)))),
  );
}
