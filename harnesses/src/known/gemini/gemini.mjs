// The module that `longhaul run gemini` preloads.

import { redirect } from "./redirect.mjs";

// Gemini CLI starts itself again with this variable. The commands that it runs from there must not load us.
if (process.env.GEMINI_CLI_NO_RELAUNCH) {
  const options = (process.env.NODE_OPTIONS ?? "").split(" ").filter((option) => !option.includes("/gemini.mjs"));
  process.env.NODE_OPTIONS = options.join(" ");
}
redirect();
