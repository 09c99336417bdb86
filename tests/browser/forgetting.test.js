// A page that is open while `longhaul forget` runs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { DESKTOP, launch, showsCall, told, visit } from "./browser.js";

const browser = await launch();
const SECRET = "hunter2hunter2";

/** @type {(what: string, input?: string) => unknown} */
const forget = (what, input) => execFileSync(told("PROGRAM"), ["forget", what, "--data-dir", told("DATA_DIR")], { input, env: { HOME: told("DATA_DIR") } });

await test("a forgotten secret leaves what the reader has opened, which stays open", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.goto("#/conversations/last");
    await showsCall(page, 2);
    await page.getByText("All that the model saw").click();
    await page.locator(".memory").getByText(SECRET).waitFor();
    forget("--text", SECRET);
    await page.locator(".memory").getByText("The password is [forgotten]").waitFor();
    assert.ok(!(await page.content()).includes(SECRET));
  }));

await test("a forgotten conversation leaves the page and its title", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.goto(`#/conversations/${told("CONVERSATION")}`);
    await showsCall(page, 2);
    assert.match(await page.title(), /Fix the build/);
    forget(told("CONVERSATION"));
    await page.getByRole("alert").waitFor();
    await page.waitForFunction(() => !document.documentElement.textContent?.includes("Fix the build"));
  }));

await browser.close();
