// The module that `longhaul run cline` preloads.

import { redirect } from "./redirect.mjs";

// Neither its hub nor the commands that it runs must load us.
const options = (process.env.BUN_OPTIONS ?? "").replaceAll(/ ?"--preload=[^"]*\/cline\.mjs"/g, "");
if (options) process.env.BUN_OPTIONS = options;
else delete process.env.BUN_OPTIONS;
redirect();
