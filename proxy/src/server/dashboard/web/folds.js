// The parts that a reader opens. What is open is in the address, under a key that is unique on its page.
import { here, note, noted } from "./address.js";
import { reason } from "./api.js";
import { h, replace } from "./dom.js";
import { banner, empty } from "./parts.js";
import { restorePlace } from "./place.js";
import { sentence } from "./words.js";
/** @import { Child } from "./types.js" */

const MORE = 100;

/**
 * The contents that are on their way.
 * @type {Set<Promise<void>>}
 */
export const loading = new Set();

const opened = () => here().query.getAll("open");

/** @type {(key: string, summary: Child, ...body: Child[]) => HTMLElement} */
export function fold(key, summary, ...body) {
  const attributes = { "data-key": key, open: opened().includes(key), toggle };
  const node = h("details", attributes, h("summary", summary), h("div.folded", body));
  function toggle() {
    const isOpen = node.hasAttribute("open");
    if (!node.isConnected || isOpen === opened().includes(key)) return;
    note("open", ...(isOpen ? [...opened(), key] : opened().filter((other) => other !== key)));
  }
  return node;
}

/**
 * A fold whose contents are fetched when it is opened, and again until that succeeds.
 * @type {(key: string, summary: Child, contents: () => Promise<Child>) => HTMLElement}
 */
export function lazyFold(key, summary, contents) {
  const body = h("div.contents");
  const node = fold(key, summary, body);
  let isAsked = false;
  /** @param {unknown} error */
  function failed(error) {
    isAsked = false;
    return failure(error, load);
  }
  function load() {
    if (isAsked || !node.hasAttribute("open")) return;
    isAsked = true;
    replace(body, empty("Loading…"));
    const done = contents().catch(failed).then((child) => replace(body, child)).then(restorePlace);
    loading.add(done);
    void done.finally(() => loading.delete(done));
  }
  node.addEventListener("toggle", load);
  load();
  return node;
}

/** @type {(error: unknown, retry: () => void) => Child} */
export const failure = (error, retry) => [banner("bad", sentence(reason(error))), h("button.more", { click: retry }, "Try again")];

/**
 * The first few of a long list, and a button for more.
 * @template T
 * @param {string} key
 * @param {T[]} items
 * @param {number} first
 * @param {(item: T) => HTMLElement} draw
 */
export function some(key, items, first, draw) {
  const [list, more] = [h("div.list"), h("button.more", { "data-key": key, click })];
  /** @param {number} count */
  function showUpTo(count) {
    list.append(...items.slice(list.children.length, count).map(draw));
    more.textContent = `Show more (${items.length - list.children.length} left)`;
    more.hidden = list.children.length === items.length;
  }
  function click() {
    const count = list.children.length + MORE;
    note(`more.${key}`, count);
    showUpTo(count);
  }
  showUpTo(Math.max(first, noted(`more.${key}`)));
  return [list, more];
}
