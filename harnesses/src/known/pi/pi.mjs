// The extension that `longhaul run pi` loads.

import { execFile } from "node:child_process";
import { noteUnrouted, redirect, settings } from "./redirect.mjs";

const UNREADABLE_APIS = ["bedrock-converse-stream", "google-interactions", "pi-messages"];
const REFRESH_MS = 10_000;
/** The proxy records a call a moment after its reply has ended. */
const RECORDING_MS = 500;

/**
 * @typedef {{notify(text: string, level: "warning"): void, setStatus(key: string, text: string): void}} Ui
 * @typedef {{model?: {api: string, provider: string}, hasUI: boolean, ui: Ui}} Context
 * @typedef {"agent_start" | "turn_end" | "session_start" | "session_shutdown"} Event
 * @typedef {{on(event: Event, handler: (event: unknown, context: Context) => void): void}} Pi
 */

/** @param {Pi} pi */
export default function longhaul(pi) {
  redirect();
  pi.on("agent_start", (_event, { model, ui }) => {
    if (model && UNREADABLE_APIS.includes(model.api) && noteUnrouted(model.provider)) {
      ui.notify(`longhaul cannot route ${model.provider}, so its calls go direct`, "warning");
    }
  });
  showStatus(pi);
}

/**
 * Keeps longhaul's line among the statuses in the footer. A footer of the user's own decides whether to draw those.
 * @param {Pi} pi
 */
function showStatus(pi) {
  /** @type {{ui: Ui, since: number, timer: NodeJS.Timeout} | undefined} */
  let session;
  const refresh = () => {
    const asking = session;
    if (!asking || !settings.longhaul || settings.isStanding) return;
    const { program, variables } = settings.longhaul;
    const words = ["statusline", "--run", settings.run, "--after", `${asking.since}`];
    execFile(program, words, { env: { ...process.env, ...variables }, timeout: REFRESH_MS }, (error, line) => {
      if (!error && session === asking) asking.ui.setStatus("longhaul", line.trim());
    });
  };
  pi.on("session_start", (_event, { hasUI, ui }) => {
    if (hasUI) session = { ui, since: Date.now() / 1000, timer: setInterval(refresh, REFRESH_MS).unref() };
    refresh();
  });
  pi.on("turn_end", () => void setTimeout(refresh, RECORDING_MS).unref());
  pi.on("session_shutdown", () => {
    clearInterval(session?.timer);
    session = undefined;
  });
}
