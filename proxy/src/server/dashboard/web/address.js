// What the page shows is in its address, after the `#`, so that it can be bookmarked and shared, and so that
// Back and reload return to the same place.

export function here() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  const [, page = "", id = ""] = path.split("/");
  return { path: path || "/", page, id, query: new URLSearchParams(query) };
}

/** The period that the reader has chosen, as in `7d`, or `all`. */
export const period = () => here().query.get("since") ?? "30d";

/** The same as the routes take it. */
export const since = () => (period() === "all" ? undefined : period());

/**
 * An address that keeps the chosen period.
 * @param {string} path
 * @param {Record<string, string>} [query]
 */
export function link(path, query = {}) {
  const chosen = here().query.get("since");
  const all = String(new URLSearchParams(chosen ? { since: chosen, ...query } : query));
  return `#/${path}${all && "?"}${all}`;
}

/** @type {(conversation: string, call?: string) => string} */
export const linkTo = (conversation, call) => link(`conversations/${conversation}`, call ? { call } : {});

/**
 * Another view of this page, from its top.
 * @type {(name: string, value: string) => string}
 */
export function linkHereWith(name, value) {
  const kept = [...here().query].filter(([other]) => !/^(y|open|offset|(more|in)\..*)$/.test(other));
  return link(here().page, { ...Object.fromEntries(kept), [name]: value });
}

/**
 * Keeps a part of the reader's place in the address, without opening the page anew. No value removes it.
 * @type {(name: string, ...values: (string | number)[]) => void}
 */
export function note(name, ...values) {
  const { path, query } = here();
  query.delete(name);
  for (const value of values) query.append(name, String(value));
  const address = `#${path}${query.size > 0 ? "?" : ""}${query}`;
  if (address !== location.hash) history.replaceState(null, "", address);
}

/**
 * A whole number from the address, or else 0.
 * @param {string} name
 */
export const noted = (name) => Math.max(Number.parseInt(here().query.get(name) ?? "") || 0, 0);
