// Sends this process's model calls through longhaul. The harness still chooses each URL, login and header.

import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";

/**
 * @type {{origin: string, run: string, isStanding: boolean, secretFile: string, spillRoot: string, unroutedFile: string,
 *   longhaul: {program: string, variables: Record<string, string>} | null}}
 */
export const settings = JSON.parse(readFileSync(new URL("redirect.json", import.meta.url), "utf8"));

try {
  // By this file, `longhaul run` knows that the harness has loaded its script.
  appendFileSync(settings.unroutedFile, "");
} catch {
  // A sandbox may forbid writing, which must not stop the redirection.
}

const PROMPT_PATH =
  /(\/chat\/completions|\/responses(\/compact|\/input_tokens)?|\/v1\/messages(\/count_tokens)?|:(stream)?(generateContent|rawPredict)|:countTokens)$/i;
const INSTALLED = Symbol.for("longhaul.redirect");

/** @type {Set<string>} */
const unrouted = new Set();

/**
 * Leaves a provider's name for `longhaul run` to tell the user.
 * @param {string} provider
 * @returns {boolean} whether this is the first time
 */
export function noteUnrouted(provider) {
  if (unrouted.has(provider)) return false;
  unrouted.add(provider);
  appendFileSync(settings.unroutedFile, `${provider}\n`);
  return true;
}

/** Wraps `fetch` and `WebSocket`, once in a process. */
export function redirect() {
  if (Reflect.has(globalThis, INSTALLED)) return;
  Reflect.set(globalThis, INSTALLED, true);
  const direct = globalThis.fetch;
  /** @type {typeof fetch} */
  const through = async (input, init) => {
    const url = promptUrl(input, init);
    if (!url) return direct(input, init);
    if (startsThread(init?.body)) return refuseThread();
    const routed = await route(direct, url);
    return direct(input instanceof Request ? new Request(routed, input) : routed, init);
  };
  globalThis.fetch = Object.assign(through, direct);
  refuseResponseSockets();
}

/**
 * The URL of a call, if it is a model call that longhaul can carry.
 * @param {string | URL | Request} input
 * @param {RequestInit} [init]
 * @returns {URL | undefined}
 */
export function promptUrl(input, init) {
  const request = input instanceof Request ? input : undefined;
  const url = URL.canParse(request?.url ?? `${input}`) ? new URL(request?.url ?? `${input}`) : undefined;
  const method = init?.method ?? request?.method ?? "GET";
  if (!url || method.toUpperCase() !== "POST" || !PROMPT_PATH.test(url.pathname)) return undefined;
  // Amazon's signature covers the host and the body.
  if (new Headers(init?.headers ?? request?.headers).get("authorization")?.startsWith("AWS4-")) {
    noteUnrouted(url.host);
    return undefined;
  }
  return url;
}

/**
 * Registers the destination with the proxy, which takes no host from a model call itself.
 * @param {typeof fetch} direct
 * @param {URL} url
 * @returns {Promise<string>}
 */
export async function route(direct, url) {
  const reply = await direct(`${settings.origin}/_longhaul/runs/${settings.run}/route`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-longhaul-secret": readFileSync(settings.secretFile, "utf8") },
    body: JSON.stringify(url.origin + url.pathname),
  }).catch((cause) => {
    throw new TypeError(`fetch failed: longhaul is not running at ${settings.origin}; run \`longhaul restart\``, { cause });
  });
  if (!reply.ok) throw new Error(`longhaul cannot route ${url.host}: ${await reply.text()}`);
  return `${settings.origin}${await reply.json()}${url.search}`;
}

/**
 * An Anthropic thread keeps the history at the provider, where it cannot be shortened.
 * @param {unknown} body
 * @returns {boolean}
 */
function startsThread(body) {
  return typeof body === "string" && body.includes('"thread":{"type":"create"') && "thread" in JSON.parse(body);
}

/**
 * The answer on which a client goes back to sending whole histories.
 * @returns {Response}
 */
function refuseThread() {
  const details = { error_code: "thread_unsupported_request" };
  const error = { type: "invalid_request_error", message: "longhaul needs the whole history, not a thread", details };
  return Response.json({ type: "error", error }, { status: 400 });
}

/** A client whose Responses socket fails falls back to HTTP. */
function refuseResponseSockets() {
  if (!globalThis.WebSocket) return;
  globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
    construct(target, parameters, newTarget) {
      if (/\/responses(\?|$)/.test(`${parameters[0]}`)) throw new Error("longhaul carries Responses over HTTP");
      return Reflect.construct(target, parameters, newTarget);
    },
  });
}

/**
 * The spill folders of the conversations in this directory. Where longhaul does not answer, there are none.
 * @param {string} cwd
 * @returns {string[]}
 */
export function spillFolders(cwd) {
  if (!settings.longhaul) return [];
  const { program, variables } = settings.longhaul;
  const env = { ...process.env, ...variables };
  try {
    return JSON.parse(execFileSync(program, ["spill-folders"], { cwd, env, encoding: "utf8", stdio: "pipe" }));
  } catch {
    return [];
  }
}
