// The dashboard over the long memory in tests/tests/dashboard/scene.rs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, PHONE, follow, launch, region, visit } from "./browser.js";
/** @import { Page } from "playwright-core" */

const browser = await launch();

/** @type {(page: Page, title: string) => Promise<void>} */
const openConversation = (page, title) => region(page, "Conversations").getByRole("link", { name: title }).click();

await test("a call after the harness's compaction shows what was put back, and the recalled passages", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "Import the animals.");
    const edits = region(page, "Edits");
    await edits.getByRole("heading", { name: "Recalled passages" }).waitFor();
    await edits.getByRole("button", { name: "Show more" }).click();
    const text = await edits.innerText();
    assert.match(text, /Added\s*User, recalled\s+Take part 30 through/);
    assert.doesNotMatch(text, /as it came/);
    const passages = edits.locator("details").filter({ hasText: "Passages from the past" });
    await passages.locator("summary").click();
    assert.match(await passages.locator("pre").innerText(), /The zebra importer failed because its locale was unset/);
  }));

await test("the row of a shortened output has its file's name in view, even on a phone", () =>
  visit(browser, PHONE, async (page) => {
    await openConversation(page, "Import the animals.");
    const about = region(page, "Edits").locator("summary code");
    assert.equal(await about.innerText(), "cat …/importers/zebra.log");
    assert.ok(await about.evaluate((code) => code.getBoundingClientRect().right <= (code.parentElement?.getBoundingClientRect().right ?? 0)));
  }));

await test("a day without a call yet has the meters that still hold", () =>
  visit(browser, DESKTOP, async (page) => {
    for (const address of ["#/?since=today", "#/cost?since=today"]) {
      await page.goto(address);
      await page.getByText("No call in this period").waitFor();
      assert.match(await region(page, "Quota of anthropic").innerText(), /Week.*40% used/s);
    }
  }));

await test("imported calls are named as such in the bill, the list and their own page", () =>
  visit(browser, DESKTOP, async (page) => {
    assert.match(await region(page, "The bill").first().innerText(), /imported from logs\s+1 call.*?\$0\.30/s);
    await openConversation(page, "Feed the okapi. Imported");
    await region(page, "Edits").getByText("it never passed through longhaul").waitFor();
    assert.match(await region(page, "Net saving").innerText(), /None\s+Imported from logs/);
  }));

await test("a page says that it is simulated only where it is", () =>
  visit(browser, DESKTOP, async (page) => {
    const badge = page.getByRole("banner").getByText("Simulated demo");
    await region(page, "Spend").waitFor();
    assert.equal(await badge.count(), 0);
    await page.route("**/api/viewer?", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, json: { ...(await response.json()), simulated: true } });
    });
    await badge.waitFor();
    await page.unrouteAll({ behavior: "ignoreErrors" });
  }));

await test("the cost is split by cause", () =>
  visit(browser, DESKTOP, async (page) => {
    await follow(page, "Cost");
    assert.match(await region(page, "By cause").first().innerText(), /^By cause\s+New input\s+\$0\.30\s+100%\s+The one change/);
  }));

await browser.close();
