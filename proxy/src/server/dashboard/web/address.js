// What the page shows is in its address, after the `#`, so that it can be bookmarked and shared.

export function here() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, page = "", id = ""] = path.split("/");
  return { page, id, query: new URLSearchParams(query) };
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

/** @type {(name: string, value: string) => string} */
export const linkHereWith = (name, value) => link(here().page, { ...Object.fromEntries(here().query), [name]: value });
