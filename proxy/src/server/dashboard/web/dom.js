// Builds elements. A string only ever becomes a text node, and the page's policy refuses HTML from any script.
import { restorePlace } from "./place.js";
/** @import { Attributes, Child } from "./types.js" */

/**
 * @template {Element} E
 * @param {E} element
 * @param {(Child | Attributes)[]} parts
 */
function fill(element, parts) {
  for (const part of parts) {
    if (!part) continue;
    if (Array.isArray(part)) fill(element, part);
    else if (typeof part === "string" || part instanceof Node) element.append(part);
    else {
      for (const [name, value] of Object.entries(part)) {
        if (typeof value === "function") element.addEventListener(name, value);
        else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
      }
    }
  }
  return element;
}

/**
 * @param {string} selector A tag and its classes, as in `div.card.wide`.
 * @param {(Child | Attributes)[]} parts Children, and objects of attributes and listeners.
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), [{ class: classes.join(" ") || undefined }, ...parts]);
}

/** @type {(selector: string, ...parts: (Child | Attributes)[]) => SVGElement} */
export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), [{ class: classes.join(" ") }, ...parts]);
}

/** @type {(element: Element, ...children: Child[]) => void} */
export function replace(element, ...children) {
  element.replaceChildren();
  fill(element, children);
}

/**
 * Sets `--share`, by which the style sheets size bars.
 * @type {(element: HTMLElement, part: number, whole: number) => HTMLElement}
 */
export function sized(element, part, whole) {
  element.style.setProperty("--share", String(whole > 0 ? Math.min(Math.max(part / whole, 0), 1) : 0));
  return element;
}

/**
 * A part of a page that is drawn again when its data changes.
 * @template T
 * @param {(data: T) => Child} draw
 */
export function live(draw) {
  const node = h("div.live");
  let shown = "";
  /** @param {T} data */
  function show(data) {
    const json = JSON.stringify(data);
    if (json === shown) return;
    shown = json;
    replace(node, draw(data));
    restorePlace();
  }
  return { node, show };
}
