// The plugin that `longhaul run opencode` loads into version 1.

import { relative } from "node:path";
import { noteUnrouted, redirect, settings, spillFolders } from "./redirect.mjs";

const UNREADABLE_SDKS = /bedrock|cohere|@ai-sdk\/gateway|gitlab|sap-ai/;

/** @typedef {string | Record<string, string>} Rules */

/**
 * Adds a rule after the user's, since the last match wins.
 * @param {Rules | undefined} rules
 * @param {string} folder
 * @param {string} action
 * @returns {Rules}
 */
function withRule(rules, folder, action) {
  return { ...(typeof rules === "string" ? { "*": rules } : rules), [`${folder}/*`]: action };
}

/** @param {{worktree: string, directory: string}} project */
export default async function longhaul({ worktree, directory }) {
  redirect();
  if (process.env.npm_config_fetch_retries === "0") delete process.env.npm_config_fetch_retries;
  return {
    /** @param {{permission?: Record<string, Rules>}} config */
    async config(config) {
      const permission = (config.permission ??= {});
      for (const folder of spillFolders(directory)) {
        permission.external_directory = withRule(permission.external_directory, folder, "allow");
      }
      permission.edit = withRule(permission.edit, relative(worktree, settings.spillRoot), "deny");
    },
    /** @param {{model: {providerID: string, api: {npm: string}}}} call */
    async "chat.params"({ model }) {
      if (UNREADABLE_SDKS.test(model.api.npm)) noteUnrouted(model.providerID);
    },
  };
}
