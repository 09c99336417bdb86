// Keeps the focus, and the scroll inside a text, while parts of a page are drawn again. The scroll is in the address.
import { here, note } from "./address.js";

const STOPS = "a, button, summary, pre, .memory";

/** @type {WeakSet<Element>} */
const placed = new WeakSet();
let focused = "";

/** Each stop under a name that tells it from the others, wherever it has moved. */
function stops() {
  /** @param {Element} stop */
  const kind = (stop) =>
    stop.getAttribute("data-key") ??
    [stop.closest("[data-key]")?.getAttribute("data-key"), stop.getAttribute("href") ?? stop.ariaLabel ?? stop.localName].join(".");
  const kinds = [...Map.groupBy(document.querySelectorAll(STOPS), kind)];
  return new Map(kinds.flatMap(([name, all]) => all.map((stop, number) => [stop, `${name}.${number}`])));
}

/** @param {Element} text */
export function noteScrollIn(text) {
  const name = stops().get(text);
  if (name) note(`in.${name}`, ...(text.scrollTop > 0 ? [Math.round(text.scrollTop)] : []));
}

/** Call it after drawing. */
export function restorePlace() {
  const { query } = here();
  for (const [stop, name] of stops()) {
    if (!placed.has(stop) && query.has(`in.${name}`)) stop.scrollTop = Number(query.get(`in.${name}`));
    placed.add(stop);
    if (name === focused && document.activeElement === document.body && stop instanceof HTMLElement) stop.focus({ preventScroll: true });
  }
}

addEventListener("pointerdown", () => (focused = ""));
addEventListener("focusin", ({ target }) => (focused = (target instanceof Element && stops().get(target)) || ""));
