// The extension that `longhaul run pi` loads.

import { noteUnrouted, redirect } from "./redirect.mjs";

const UNREADABLE_APIS = ["bedrock-converse-stream", "google-interactions", "pi-messages"];

/** @typedef {{model?: {api: string, provider: string}, ui: {notify(text: string, level: "warning"): void}}} Context */

/** @param {{on(event: "agent_start", handler: (event: unknown, context: Context) => void): void}} pi */
export default function longhaul(pi) {
  redirect();
  pi.on("agent_start", (_event, { model, ui }) => {
    if (model && UNREADABLE_APIS.includes(model.api) && noteUnrouted(model.provider)) {
      ui.notify(`longhaul cannot route ${model.provider}, so its calls go direct`, "warning");
    }
  });
}
