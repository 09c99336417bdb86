// Starts the system's Chromium, and opens pages that note everything that goes wrong in them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

export const DESKTOP = { viewport: { width: 1360, height: 900 } };
export const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };

/**
 * What the Rust half of a test has put in the environment.
 * @param {string} name
 */
export const told = (name) => process.env[name] ?? assert.fail(`${name} is not set; run .ci/suites/dashboard`);

export const launch = () =>
  chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    // No name resolves, so the browser can reach nothing but the proxy.
    args: ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });

/**
 * Opens the dashboard for `look`. Fails on a script error, a breach of the page's policy or a request to elsewhere.
 * @param {Browser} browser
 * @param {BrowserContextOptions} options
 * @param {(page: Page) => Promise<unknown>} look
 */
export async function visit(browser, options, look) {
  const home = `${told("PROXY_URL")}/_longhaul/`;
  const context = await browser.newContext({ baseURL: home, locale: "en-US", timezoneId: "UTC", ...options });
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(home) || faults.push(`asked for ${request.url()}`));
  try {
    await page.goto(home);
    await look(page);
    assert.deepEqual(faults, []);
  } finally {
    await context.close();
  }
}

/** @type {(page: Page, name: string | RegExp) => import("playwright-core").Locator} */
export const region = (page, name) => page.getByRole("region", { name, exact: true });

/** @type {(page: Page, name: string) => Promise<void>} */
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).click();

/** @type {(page: Page, number: number) => Promise<void>} */
export const showsCall = (page, number) => page.getByRole("heading", { name: `Call ${number}`, exact: true }).waitFor();

/**
 * Makes a call through the proxy, as an agent would.
 * @type {(page: Page, ...said: string[]) => Promise<void>}
 */
export async function converse(page, ...said) {
  const tools = [{ name: "bash", input_schema: { type: "object" } }];
  const messages = said.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }));
  const data = { model: "claude-sonnet-4-6", max_tokens: 100, tools, messages };
  const headers = { "x-api-key": "dummy", "anthropic-version": "2023-06-01" };
  assert.equal((await page.request.post("/v1/messages", { data, headers })).status(), 200);
}
