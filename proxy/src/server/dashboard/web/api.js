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
 * @param {number} [patience] In milliseconds.
 * @returns {Promise<any>}
 */
export async function get(path, query = {}, patience = PATIENCE_MS) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  const options = { cache: /** @type {const} */ ("no-store"), signal: AbortSignal.timeout(patience) };
  const reply = await fetch(`${path}?${new URLSearchParams(given)}`, options).catch(silence);
  if (reply.status === 401) location.assign(`login${location.hash}`);
  const text = await reply.text().catch(silence);
  if (reply.ok) return JSON.parse(text);
  // Any other answer is a load balancer's.
  const isOurs = /^(application\/json|text\/plain)/.test(reply.headers.get("content-type") ?? "");
  if (!isOurs) silence();
  throw new (reply.status === 404 ? Missing : Error)(text.startsWith("{") ? JSON.parse(text).error : text);
}

/** @type {(error: unknown) => string} */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
