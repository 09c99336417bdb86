// The plugin that `longhaul run opencode` loads into version 2, whose calls do not use the global `fetch`.

import { resolve } from "node:path";
import { noteUnrouted, promptUrl, route, settings, spillFolders } from "./redirect.mjs";

/**
 * @typedef {{action: string, resources: string[], effect: string, message?: string}} Evaluation
 * @typedef {{"http.request": {request: Request, model: {providerID: string}},
 *   "experimental.ws.handshake": {url: string}}} Events
 * @typedef {{hook<Name extends keyof Events>(name: Name, handler: (event: Events[Name]) => unknown): Promise<unknown>}} Sessions
 * @typedef {{hook(name: "evaluate", handler: (event: Evaluation) => void): Promise<unknown>}} Permissions
 */

/** @param {{session: Sessions, permission: Permissions, location: {directory: string}}} context */
async function setup({ session, permission, location }) {
  // The background service outlives a run, and serves every later `opencode` too.
  if (process.argv.includes("--service") && !settings.isStanding) return;

  await session.hook("http.request", async (event) => {
    const url = promptUrl(event.request);
    if (url) event.request = new Request(await route(fetch, url), event.request);
    else noteUnrouted(event.model.providerID);
  });
  // The proxy declines the socket, and opencode goes on over HTTP.
  await session.hook("experimental.ws.handshake", async (event) => {
    const routed = await route(fetch, new URL(event.url.replace(/^ws/, "http")));
    event.url = routed.replace(/^http/, "ws");
  });

  const readable = spillFolders(location.directory);
  await permission.hook("evaluate", (event) => {
    const paths = event.resources.map((resource) => resolve(location.directory, resource));
    if (event.action === "edit" && paths.some((path) => isIn(path, [settings.spillRoot]))) {
      event.effect = "deny";
      event.message = "longhaul's files may be read, but not changed";
    } else if (event.action === "external_directory" && event.effect === "ask") {
      if (paths.every((path) => isIn(path, readable))) event.effect = "allow";
    }
  });
}

/**
 * @param {string} path
 * @param {string[]} folders
 */
function isIn(path, folders) {
  return folders.some((folder) => path.startsWith(`${folder}/`));
}

export default { id: "longhaul", setup };
