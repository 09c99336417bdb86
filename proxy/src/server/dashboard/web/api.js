// Asks the proxy. Every address is relative to the page.

/**
 * @param {string} path Under `/_longhaul/`.
 * @param {Record<string, string | number | undefined>} [query]
 * @returns {Promise<any>}
 */
export async function get(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  const reply = await fetch(`${path}?${new URLSearchParams(given)}`, { cache: "no-store" }).catch(() => {
    throw new Error("longhaul does not answer. This page will catch up once it does.");
  });
  if (reply.status === 401) location.assign("login");
  if (reply.ok) return reply.json();
  const isJson = reply.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await reply.json()).error : await reply.text());
}

/** @type {(error: unknown) => string} */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
