// The dashboard over the bad day in tests/tests/dashboard/scene.rs, on PostgreSQL and in India's time zone.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, PHONE, follow, launch, region, told, visit } from "./browser.js";
/** @import { Page } from "playwright-core" */

const browser = await launch();

/** @type {(page: Page, words: string) => import("playwright-core").Locator} */
const row = (page, words) => page.getByRole("row").filter({ hasText: words });

/** @type {(page: Page, title: string) => Promise<void>} */
async function openConversation(page, title) {
  await page.goto(`#/conversations?${new URLSearchParams({ q: title })}`);
  await row(page, title).getByRole("link").click();
  await page.getByRole("heading", { name: /^Call \d/ }).waitFor();
}

await test("the list goes on past its first page", () =>
  visit(browser, DESKTOP, async (page) => {
    await follow(page, "Conversations");
    await row(page, "Errand 0.").waitFor();
    assert.equal(await row(page, "Mend the checkout.").count(), 0);
    await follow(page, "Next →");
    await row(page, "Mend the checkout.").waitFor();
    assert.match(await page.locator("tbody tr").nth(-2).innerText(), /^Mend the checkout/);
    assert.match(await page.locator("tbody tr").last().locator(".child").innerText(), /^Read the logs/);
  }));

await test("a word that was said finds an old conversation with its sub-agent, and Back keeps the search", () =>
  visit(browser, DESKTOP, async (page) => {
    await follow(page, "Conversations");
    await page.getByRole("searchbox").fill("folder refund?");
    const found = row(page, "User: Refunds go back to the card.");
    assert.match(await found.innerText(), /\$0\.\d+\s+and \$0\.\d+ API-equivalent/);
    assert.equal(await page.locator("tbody tr").count(), 2);
    await row(page, "Read the logs.").getByRole("link").click();
    await follow(page, "Its parent: Mend the checkout.");
    await region(page, "Sub-agents and forks").getByRole("link", { name: "Read the logs." }).waitFor();
    await page.goBack();
    await page.goBack();
    await found.waitFor();
    assert.equal(await page.getByRole("searchbox").inputValue(), "folder refund?");
  }));

await test("a conversation shows its spend apart, its failed call, both causes of a break and its budget", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "Mend the checkout.");
    assert.match(await region(page, "Cost").innerText(), /\b4 calls/);
    assert.match(await region(page, "Quota used").innerText(), /API-equivalent/);
    assert.match(await region(page, "Call").innerText(), /Failed: status 529.*Overloaded/s);
    for (const mark of ["outage", "failed"]) assert.ok(await page.locator(`.chart path.${mark}`).getAttribute("d"), mark);
    assert.match(await region(page, "1 cache break").innerText(), /Expired\s*System changed.*by a pause and the harness/s);
    assert.match(await region(page, "Budget").innerText(), /this conversation's budget of \$0\.50.*budget\.conversation_usd/s);
  }));

await test("a pruned image is shown", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "Look at the page.");
    const edits = region(page, "Edits");
    for (const more of await edits.getByRole("button", { name: "Show more" }).all()) await more.click();
    await edits.locator("summary").filter({ hasText: "Image" }).click();
    await page.waitForFunction(() => [...document.images].some((image) => image.naturalWidth === 2));
    assert.match(await edits.locator(".added").innerText(), /image moved to/);
  }));

await test("the overview has the budget, a snippet fit to paste, and one named time zone", () =>
  visit(browser, DESKTOP, async (page) => {
    assert.match(await region(page, "Budget").innerText(), /today's budget of \$100\.00/);
    const warning = region(page, "Warnings").locator(".row").filter({ hasText: "home-made has no price" });
    assert.match(await warning.locator("pre").innerText(), /^\[models\."home-made"\]\nprices = \{.*\}\nwindow = \d+\n# or/);
    const notices = await (await page.request.get("api/notices")).json();
    const { at } = notices.find((/** @type {{ kind: string }} */ notice) => notice.kind === "unpriced_model");
    const local = new Date((at + 5.5 * 3600) * 1000);
    const time = `${local.getUTCHours() % 12 || 12}:${String(local.getUTCMinutes()).padStart(2, "0")}`;
    assert.match(await warning.locator("time").innerText(), new RegExp(`${time}\\s[AP]M GMT\\+5:30`));
    assert.match(await region(page, "By day").first().innerText(), /Days in UTC\+05:30/);
  }));

await test("nothing links to a forgotten conversation", () =>
  visit(browser, DESKTOP, async (page) => {
    const breaks = region(page, "Dearest breaks");
    await breaks.getByText("in a forgotten conversation").waitFor();
    assert.equal(await breaks.getByRole("link", { name: "in a forgotten conversation" }).count(), 0);
    await page.goto("#/cost?by=conversation");
    await row(page, "(forgotten or expired)").waitFor();
    assert.equal(await row(page, "(forgotten or expired)").getByRole("link").count(), 0);
  }));

await test("a long path keeps its end in view", () =>
  visit(browser, PHONE, async (page) => {
    await page.goto("#/cost?by=project");
    const path = page.locator(".path").first();
    const [frame, text] = [await path.boundingBox(), await path.locator("bdi").boundingBox()];
    assert.ok(frame && text && text.x < frame.x && text.x + text.width <= frame.x + frame.width + 1);
  }));

await test("a gateway's answer raises the alarm, whatever its status and shape", () =>
  visit(browser, DESKTOP, async (page) => {
    await region(page, "Spend").waitFor();
    const alarm = page.getByRole("alert").filter({ hasText: "does not answer" });
    for (const status of [502, 404, 200]) {
      await page.route("**/*", (route) => route.fulfill({ status, json: { message: "Bad gateway" } }));
      await alarm.waitFor();
      await page.locator("main.stale").waitFor();
      await page.unrouteAll();
      await alarm.waitFor({ state: "detached" });
    }
  }));

await test("a proxy that is suspended raises an alarm, which clears by itself", () =>
  visit(browser, DESKTOP, async (page) => {
    await region(page, "Spend").waitFor();
    const [pid, alarm] = [Number(told("PROXY_PID")), page.getByRole("alert").filter({ hasText: "does not answer" })];
    process.kill(pid, "SIGSTOP");
    await alarm.waitFor().finally(() => process.kill(pid, "SIGCONT"));
    await alarm.waitFor({ state: "detached" });
  }));

await browser.close();
