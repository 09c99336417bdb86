// The dashboard while its database is away.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, converse, launch, region, told, visit } from "./browser.js";

const browser = await launch();

await test("a warning names its conversation", () =>
  visit(browser, DESKTOP, async (page) => {
    await region(page, "Warnings").getByRole("link", { name: /Budget spent\s*Spend it all\..*budget\.conversation_usd/ }).waitFor();
  }));

// It stops the database, and the test after it needs that.
await test("one banner says that budgets are not enforced, and nothing says that calls are stopped", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.getByRole("alert").getByText("calls are stopped").waitFor();
    process.kill(Number(told("POSTGRES_PID")), "SIGQUIT");
    await page.getByRole("alert").getByText("budgets are not enforced").waitFor();
    await converse(page, "Does it pass?");
    await page.waitForResponse((reply) => reply.url().includes("api/budget") && reply.status() === 503);
    await page.waitForResponse("**/health?");
    assert.equal(await page.getByRole("alert").count(), 1);
    assert.doesNotMatch(await page.locator("body").innerText(), /calls are stopped/);
  }));

await test("a login that cannot be checked gets a page that says so", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.context().addCookies([{ name: `longhaul_token_${new URL(page.url()).port}`, value: told("UNCHECKED_TOKEN"), url: page.url() }]);
    await page.reload();
    await page.getByRole("alert").getByText("cannot check this token while its store is away").waitFor();
  }));

await browser.close();
