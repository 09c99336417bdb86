// Times every report on a store that `fill` has made, and prints a Markdown table.
// Usage: node timings.js LONGHAUL DATA_DIR
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { DESKTOP, launch } from "./browser.js";

const RUNS = 7;
const GROUPINGS = ["day", "model", "harness", "project", "machine", "conversation"];
const COMMANDS = [
  ["ls", "breaks", "breaks last", "breaks --since 365d", "statusline last", "tenants"],
  GROUPINGS.map((by) => `cost --by ${by}`),
  ["cost --by conversation --since 30d", "context last", "context last --diff", "context last --raw"],
  ["memory last", "export last", "search the"],
].flat();
const ROUTES = [
  ["conversations", "conversations/last", "breaks", "breaks?order=dearest", "advice", "notices", "budget", "tenants"],
  GROUPINGS.map((by) => `cost?by=${by}`),
].flat();
/** Each page, and what is on it once it is drawn. */
const PAGES = [
  ["#/?since=all", ".tile"],
  ["#/conversations", "td"],
  ["#/breaks?since=all", "summary"],
  ["#/cost?since=all&by=conversation", "td"],
  ["#/conversations/last", ".chart .layer"],
  ["#/conversations/last", ".share"],
];

const [binary, dataDir] = process.argv.slice(2);
assert.ok(dataDir, "usage: node timings.js LONGHAUL DATA_DIR");
const env = { HOME: dataDir, LONGHAUL_DATA_DIR: dataDir };

/** @type {(name: string, measure: () => Promise<number>) => Promise<void>} */
async function report(name, measure) {
  const times = [];
  for (let run = 0; run < RUNS; run++) times.push(Math.round(await measure()));
  times.sort((a, b) => a - b);
  console.log(`| ${name} | ${times[RUNS >> 1]} | ${times[RUNS - 1]} |`);
}

/** @param {() => unknown} work */
const timed = (work) => async () => {
  const start = performance.now();
  await work();
  return performance.now() - start;
};

console.log("| Report | Median, ms | Slowest, ms |\n|---|--:|--:|");
for (const command of COMMANDS) {
  await report(`\`${command}\``, timed(() => execFileSync(binary, command.split(" "), { env, stdio: ["ignore", "ignore", "inherit"] })));
}

// No call is made, so nothing need listen upstream.
const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", "--upstream", "http://127.0.0.1:9"], { env });
const browser = await launch();
try {
  let [log, origin] = ["", ""];
  server.stderr.on("data", (chunk) => (log += chunk));
  while (!origin) {
    await once(server.stderr, "data", { signal: AbortSignal.timeout(60_000) });
    origin = /listening on (http:\/\/[\d.:]+)/.exec(log)?.[1] ?? "";
  }
  for (const path of [...ROUTES.map((route) => `/_longhaul/api/${route}`), "/metrics"]) {
    const get = async () => {
      const reply = await fetch(origin + path);
      assert.ok(reply.ok, path);
      await reply.arrayBuffer();
    };
    await report(`\`${path}\``, timed(get));
  }
  for (const [address, selector] of PAGES) {
    await report(`\`${address}\`, until \`${selector}\``, async () => {
      const page = await browser.newPage(DESKTOP);
      await page.goto(`${origin}/_longhaul/${address}`, { waitUntil: "commit" });
      // The page's own clock starts with the navigation.
      const drawn = await page.waitForFunction((wanted) => document.querySelector(wanted) && performance.now(), selector);
      return Number(await drawn.jsonValue().finally(() => page.waitForLoadState("networkidle")).finally(() => page.close()));
    });
  }
} finally {
  server.kill();
  await browser.close();
}
