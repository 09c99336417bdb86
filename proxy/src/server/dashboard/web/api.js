// Asks the proxy. Every address is relative to the page.

const PATIENCE_MS = 60_000;

/** What was asked for does not exist, or no longer. */
export class Missing extends Error {}

/** @returns {never} */
function silence() {
  throw new Error("longhaul does not answer, so this page may be out of date. It will catch up by itself.");
}

/**
 * @param {string} path Under `/_longhaul/`.
 * @param {Record<string, string | number | undefined>} [query]
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
export async function ask(path, query = {}, options = { signal: AbortSignal.timeout(PATIENCE_MS) }) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  const reply = await fetch(`${path}?${new URLSearchParams(given)}`, { cache: "no-store", ...options }).catch(silence);
  // Any other answer is a gateway's, whatever its status and shape.
  if (!reply.headers.has("x-longhaul-version")) silence();
  if (reply.status === 401) location.assign(`login${location.hash}`);
  const text = await reply.text().catch(silence);
  if (reply.ok) return JSON.parse(text);
  throw new (reply.status === 404 ? Missing : Error)(text.startsWith("{") ? JSON.parse(text).error : text);
}

/** @type {(error: unknown) => string} */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
