// The dashboard of a proxy that asks for tokens, has two tenants near their budgets, and found its store corrupt.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, follow, launch, region, told, visit } from "./browser.js";
/** @import { Page } from "playwright-core" */

const browser = await launch();

/** @type {(page: Page, token: string) => Promise<void>} */
async function logIn(page, token) {
  await page.getByLabel("Admin token").fill(token);
  await page.getByRole("button", { name: "Log in" }).click();
}

await test("a token logs in, and logging out locks the dashboard again", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, "mistyped");
    await page.getByRole("alert").getByText("does not know this token").waitFor();
    await logIn(page, told("OPERATOR_TOKEN"));
    await page.getByRole("button", { name: "Log out" }).click();
    await page.getByLabel("Admin token").waitFor();
    await page.goto("./");
    assert.match(page.url(), /\/login$/);
  }));

await test("logging in leads to the address that the reader came with", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.goto("./#/cost?by=machine");
    await logIn(page, "mistyped");
    await page.getByRole("alert").getByText("does not know this token").waitFor();
    await logIn(page, told("OPERATOR_TOKEN"));
    await page.getByRole("cell", { name: "rack-7" }).waitFor();

    await page.context().clearCookies();
    await logIn(page, told("OPERATOR_TOKEN"));
    await page.getByRole("cell", { name: "rack-7" }).waitFor();
  }));

await test("a budget's warning stands at the top, and so does a replaced store until it is dismissed", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, told("OPERATOR_TOKEN"));
    await page.getByRole("alert").getByText("today's budget").waitFor();
    assert.match(await region(page, "Warnings").innerText(), /20% of the budget of \$0\.10/);
    assert.match(await page.getByRole("alert").innerText(), /^\$0\.0\d+ of today's budget of \$0\.10 is spent/);
    assert.match(await page.getByRole("status").innerText(), /^The store was corrupt.*longhaul\.db\.corrupt-1/);
    await page.getByRole("button", { name: "Dismiss" }).click();
    await page.getByRole("status").waitFor({ state: "detached" });
    await page.reload();
    await page.getByRole("alert").waitFor();
    assert.equal(await page.getByRole("status").count(), 0);
  }));

await test("the operator sees figures by machine and by tenant", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, told("OPERATOR_TOKEN"));
    await follow(page, "Cost");
    for (const [by, name] of [["Machine", "rack-7"], ["Tenant", "acme"]]) {
      await follow(page, by);
      const row = page.getByRole("row").filter({ hasText: name });
      assert.match(await row.innerText(), /\s2\s+\d+k\s+50%\s+0\s+\$0\.0\d+/);
    }
  }));

await test("another tenant's admin sees only their own", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, told("ACME_TOKEN"));
    const listed = await region(page, "Conversations").innerText();
    assert.ok(listed.includes("Plan the merger.") && !listed.includes("Fix the build."), listed);
    await follow(page, "Cost");
    assert.match(await page.getByRole("navigation", { name: "Group by" }).innerText(), /Conversation$/);
  }));

await test("two proxies on one host keep their logins apart", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, told("OPERATOR_TOKEN"));
    await region(page, "Spend").waitFor();
    const other = await page.context().newPage();
    await other.goto(`${told("OTHER_URL")}/_longhaul/`);
    await logIn(other, told("OTHER_TOKEN"));
    await other.getByText("No call yet").waitFor();
    assert.equal((await page.request.get("api/cost")).status(), 200);
    await other.getByRole("button", { name: "Log out" }).click();
    await other.getByLabel("Admin token").waitFor();
    assert.equal((await page.request.get("api/cost")).status(), 200);
  }));

// Last, since it spends the budget.
await test("a spent budget says what lifts it", () =>
  visit(browser, DESKTOP, async (page) => {
    await logIn(page, told("ACME_TOKEN"));
    const headers = { "x-api-key": "dummy", "anthropic-version": "2023-06-01", "x-longhaul-token": told("ACME_TOKEN") };
    const data = { model: "claude-opus-4-6", max_tokens: 100, messages: [{ role: "user", content: "Spend it all. ".repeat(9000) }] };
    assert.equal((await page.request.post("/v1/messages", { data, headers })).status(), 200);
    const alarm = page.getByRole("alert").filter({ hasText: "calls are stopped" });
    assert.match(await alarm.innerText(), /raise budget\.daily_usd in \S+config\.toml, line 3, then run longhaul restart/);
  }));

await browser.close();
