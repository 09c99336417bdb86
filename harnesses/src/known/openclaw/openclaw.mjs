// The module that `longhaul run openclaw` preloads. OpenClaw checks each destination, and then calls it with the
// `fetch` of its own undici.

import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { isMainThread } from "node:worker_threads";

import { noteUnrouted, promptUrl, route } from "./redirect.mjs";

const ENTRY = /\/openclaw(\.mjs|\/dist\/(entry|index)\.js)$/;
const PROXY_VARIABLES = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"];
const TLS_OPTIONS = ["ca", "cert", "key", "servername", "rejectUnauthorized"];

const proxies = () => PROXY_VARIABLES.map((name) => process.env[name]).join();
const proxiesAtStart = proxies();

const entry = realpathSync(process.argv[1] ?? ".");
if (isMainThread && ENTRY.test(entry)) {
  keepFromCommands();
  redirect(createRequire(entry)("undici/index.js"));
}

/** OpenClaw starts itself again with Node's arguments. Its commands and services get only the environment. */
function keepFromCommands() {
  const options = (process.env.NODE_OPTIONS ?? "").split(" ");
  const isOurs = (/** @type {string} */ option) => option.includes("/openclaw.mjs");
  process.execArgv.push(...options.filter(isOurs));
  process.env.NODE_OPTIONS = options.filter((option) => !isOurs(option)).join(" ");
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
}

/** @param {any} undici */
function redirect(undici) {
  const direct = undici.fetch;
  // OpenClaw's own signal ends a call that takes too long.
  const dispatcher = new undici.Agent({ headersTimeout: 0, bodyTimeout: 0 });
  /** @type {typeof fetch} */
  const toLonghaul = (input, init) => direct(input, { ...init, dispatcher });
  /** @type {(input: string | URL, init?: RequestInit & {dispatcher?: unknown}) => Promise<Response>} */
  const through = async (input, init) => {
    const url = promptUrl(input, init);
    if (!url) return direct(input, init);
    if (hasOwnNetwork(undici, init?.dispatcher)) {
      noteUnrouted(url.host);
      return direct(input, init);
    }
    return toLonghaul(await route(toLonghaul, url), init);
  };
  undici.fetch = through;
}

/**
 * Whether OpenClaw's settings give the call a proxy or certificates, of which longhaul knows nothing.
 * @param {any} undici
 * @param {any} dispatcher
 * @returns {boolean}
 */
function hasOwnNetwork(undici, dispatcher) {
  if (proxies() !== proxiesAtStart) return true;
  if (!dispatcher || dispatcher instanceof undici.EnvHttpProxyAgent) return false;
  if (!(dispatcher instanceof undici.Agent)) return true;
  const options = Object.getOwnPropertySymbols(dispatcher).find((symbol) => symbol.description === "options");
  const connect = (options && dispatcher[options].connect) ?? {};
  return TLS_OPTIONS.some((name) => connect[name] !== undefined);
}
