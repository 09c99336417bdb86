// The dashboard over the week of work in tests/tests/dashboard/scene.rs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, PHONE, converse, follow, launch, region, showsCall, told, visit } from "./browser.js";
/** @import { Page } from "playwright-core" */

const browser = await launch();

/** @type {(page: Page, words: string) => Promise<void>} */
async function openConversation(page, words) {
  await region(page, "Conversations").getByRole("link").filter({ hasText: words }).click();
  await page.getByRole("heading", { name: "What fills the window" }).waitFor();
}

/** @param {string} text As in `~$1,234.50`. */
const numberIn = (text) => Number(text.replaceAll(/[^\d.-]/g, ""));

await test("the dashboard, the command line, the JSON and the metrics give the provider's totals", () =>
  visit(browser, DESKTOP, async (page) => {
    const cost = await (await page.request.get("api/cost")).json();
    const samples = (await (await page.request.get("/metrics")).text()).split("\n");
    /** @param {string} name */
    const metric = (name) =>
      samples.filter((line) => line.startsWith(`longhaul_${name}{`)).reduce((sum, line) => sum + Number(line.split(" ")[1]), 0);
    /** @param {string} name */
    const tile = (name) => region(page, name).locator(".figure").innerText();
    /** @param {string} name */
    const printed = (name) => new RegExp(`^${name} +(\\S+)`, "m").exec(told("COST_TABLE"))?.[1];

    const paid = metric("cost_usd_total");
    const totals = [
      { shown: await tile("Spend"), line: "Total", sums: [cost.total_usd, paid, Number(told("BILLED_USD"))] },
      { shown: await tile("Net saving"), line: "Net saving", sums: [cost.net_saving_usd, metric("direct_estimate_usd_total") - paid] },
    ];
    for (const { shown, line, sums } of totals) {
      assert.equal(shown, printed(line));
      assert.ok(Math.abs(sums[0]) > 0.1 && sums.every((usd) => Math.abs(usd - sums[0]) < 1e-4), `${line}: ${sums.join(", ")}`);
      assert.equal(numberIn(shown), Number(sums[0].toFixed(2)));
    }
    assert.deepEqual([numberIn(await tile("Cache breaks")), metric("cache_breaks_total")], [cost.breaks, cost.breaks]);
    assert.equal(await tile("Cache hit rate"), `${Math.round(cost.hit_rate * 100)}%`);
    assert.equal(metric("calls_total"), cost.calls);
    assert.match(await region(page, "Spend").innerText(), new RegExp(`\\b${cost.calls} calls`));
  }));

await test("the overview leads to a break's diff", () =>
  visit(browser, DESKTOP, async (page) => {
    await region(page, "What to change").getByText("holds a clock at line 3").click();
    await page.locator("summary").filter({ hasText: "System prompt, line 3" }).first().click();
    await follow(page, "Open this call");
    const found = region(page, "Cache break");
    assert.match(await found.innerText(), /System changed.*line 3.*by the harness.*\$0\.\d+/s);
    assert.equal(await found.locator("del").innerText(), "-The time is 09:15.");
    assert.equal(await found.locator("ins").innerText(), "+The time is 09:20.");
    await showsCall(page, 33);
  }));

await test("the dearest break opens at its call", () =>
  visit(browser, DESKTOP, async (page) => {
    const dearest = region(page, "Dearest breaks").locator("a.row").first();
    const price = await dearest.locator("b").innerText();
    await dearest.click();
    assert.equal(await region(page, "Cache break").locator("b").innerText(), price);
  }));

await test("markup in a title and in a tool output stays text", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "Why does <img src=x");
    assert.match(await page.locator("h1").innerText(), /^Why does <img src=x/);
    const output = page.locator("details").filter({ hasText: "Output of bash" });
    await output.locator("summary").click();
    assert.equal(await output.locator("pre").textContent(), `${told("MARKUP")}\n`.repeat(30));
    assert.equal(await page.locator("main img, main script").count(), 0);
    assert.equal(await page.evaluate(() => "ran" in window), false);
  }));

await test("a call shows its edits, and a checkpoint its text and verdict", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "claude-code");
    for (const mark of ["read", "written", "history", "breaks", "cuts", "pauses"]) {
      assert.ok(await page.locator(`.chart path.${mark}`).getAttribute("d"), `the chart has no ${mark}`);
    }
    const checkpoint = region(page, "Edits").locator("details").filter({ hasText: "Checkpoint" }).first();
    await checkpoint.locator("summary").click();
    assert.match(await checkpoint.innerText(), /^Mended.*struck out.*<summary>.*The work went on as the user asked/s);

    const edit = region(page, "Edits").locator("details").filter({ hasText: /Pruned|Spilled/ }).first();
    await edit.locator("summary").click();
    const [sent, seen] = [await edit.locator(".removed").innerText(), await edit.locator(".added").innerText()];
    assert.ok(seen.length < sent.length && seen.includes("/spill/"), seen);

    await region(page, /cache breaks/).getByRole("button").filter({ hasText: "Compacted" }).first().click();
    await region(page, "Cache break").waitFor();
  }));

await test("the first screen shows the smaller prompt, and leads to the chart", () =>
  visit(browser, DESKTOP, async (page) => {
    const card = region(page, "Prompt size");
    assert.match(await card.innerText(), /\d+% smaller than without longhaul.*With longhaul\s+\d+k.*Without, estimated\s+\d+k/s);
    const box = await card.boundingBox();
    assert.ok(box && box.y + box.height < DESKTOP.viewport.height);
    await card.getByRole("link").click();
    await region(page, "Context per call").waitFor();
  }));

await test("a checkpoint shows the prompt before and after, and the user's words in what the model saw", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "claude-code");
    const row = region(page, "Checkpoints").locator("summary").first();
    const [, before, after] = /(\d+)k → (\d+)k tokens/.exec(await row.innerText()) ?? assert.fail(await row.innerText());
    assert.ok(Number(after) < Number(before));
    await row.click();
    const said = region(page, "Checkpoints").locator(".passage");
    const opening = (await page.locator("h1").innerText()).slice(0, 40);
    await said.filter({ hasText: opening }).first().waitFor();
    await said.filter({ hasText: "The work went on as the user asked" }).first().waitFor();
    const link = row.getByRole("link");
    const number = numberIn(await link.innerText());
    await link.click();
    await showsCall(page, number);
    assert.match(await region(page, "Call").innerText(), /Compacted/);
    await region(page, "Context per call").getByText("Full history, estimated").waitFor();
  }));

await test("numbers read as on the command line", () =>
  visit(browser, DESKTOP, async (page) => {
    const shown = await page.evaluate(async (address) => {
      const { day, dollars, duration, estimate, tokens } = await import(address);
      return [...[1.125, -1.125, 0.03125, -0.00001].map(dollars), duration(150), estimate(-0.29, 1, {}), ...[1e6, 2000].map(tokens), day("2001-12-08")];
    }, "/_longhaul/assets/words.js");
    assert.deepEqual(shown, ["$1.13", "-$1.13", "$0.0313", "$0.0000", "3 min", "~$0.29 loss", "1.0M", "2.0k", "Dec 8, 2001"]);
  }));

await test("reload and Back keep the zoom, the chosen call, what is open, and the scroll of the page and of a text", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "claude-code");
    await page.getByRole("button", { name: "Zoom in" }).click();
    await page.getByRole("slider", { name: "Move along" }).fill("7");
    await page.locator("button[data-key=largest]").click();
    await page.locator("details[data-key^=item] summary").first().click();
    await page.waitForURL(/open=item/);
    const text = page.locator("details[data-key^=item][open] pre").first();
    await text.evaluate((pre) => pre.scrollTo(0, 55));
    await page.waitForURL(/in\.item.*=55/);
    const place = async () => {
      const pan = await page.getByRole("slider", { name: "Move along" }).inputValue();
      return [await region(page, "Call").innerText(), pan, await text.evaluate((pre) => pre.scrollTop)];
    };
    const before = await place();
    assert.deepEqual(before.slice(1), ["7", 55]);
    await page.evaluate(() => scrollTo(0, 777));
    await page.waitForURL(/call=.*y=777|y=777.*call=/);
    const leaveAndReturn = async () => {
      await page.getByRole("link", { name: "Cost", exact: true }).dispatchEvent("click");
      await page.getByRole("heading", { name: "Cost", level: 1 }).waitFor();
      await page.goBack();
    };
    for (const move of [() => page.reload(), leaveAndReturn]) {
      await move();
      await page.waitForFunction(() => scrollY === 777).catch(() => assert.fail(`not scrolled back: ${page.url()}`));
      assert.deepEqual(await place(), before);
    }
  }));

await test("an output that failed to load can be loaded again", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "opencode");
    await page.route("**/parts/*", (route) => route.abort(), { times: 1 });
    const output = page.locator("details[data-key^=item]").first();
    await output.locator("summary").click();
    await output.getByRole("button", { name: "Try again" }).click();
    await output.locator("pre").first().waitFor();
  }));

await test("another conversation's call opens under its own title", () =>
  visit(browser, DESKTOP, async (page) => {
    const [one, other] = await (await page.request.get("api/conversations")).json();
    const { timeline } = await (await page.request.get(`api/conversations/${other.id}`)).json();
    await page.goto(`#/conversations/${one.id}?call=${timeline[0].id}`);
    await showsCall(page, 1);
    assert.equal(await page.locator("h1").textContent(), other.title);
  }));

await test("keys move along the chart", () =>
  visit(browser, DESKTOP, async (page) => {
    await openConversation(page, "opencode");
    await page.getByRole("slider", { name: "Calls" }).press("Home");
    await page.keyboard.press("ArrowRight");
    await showsCall(page, 2);
    await page.reload();
    await showsCall(page, 2);
  }));

await test("on a phone every page fits, and a tap shows its call in view", () =>
  visit(browser, PHONE, async (page) => {
    const fits = async () => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
    for (const name of ["Conversations", "Breaks", "Cost", "Overview"]) {
      await follow(page, name);
      await page.locator("main .card :is(td, .line)").first().waitFor();
      await fits();
    }
    await openConversation(page, "opencode");
    await fits();
    await page.getByRole("slider", { name: "Calls" }).tap({ position: { x: 50, y: 100 } });
    await showsCall(page, 1);
    const tip = page.locator(".tip");
    assert.match(await tip.innerText(), /^Call 1\b.*Full history\s*~/s);
    const box = await tip.boundingBox();
    assert.ok(box && box.y >= 0 && box.y + box.height <= PHONE.viewport.height, JSON.stringify(box));
  }));

await test("the theme follows the system until it is switched", () =>
  visit(browser, { ...DESKTOP, colorScheme: "dark" }, async (page) => {
    const red = async () => Number(/\d+/.exec(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)));
    assert.ok((await red()) < 40);
    await page.getByRole("button", { name: "Switch between light and dark" }).click();
    await page.reload();
    assert.ok((await red()) > 200);
  }));

await test("an unknown conversation is explained", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.goto("#/conversations/nonsense");
    assert.match(await page.getByRole("alert").filter({ hasText: "nonsense" }).innerText(), /No conversation's id starts with "nonsense"/);
  }));

await test("the focus stays on a grouping or a period that was chosen", () =>
  visit(browser, DESKTOP, async (page) => {
    await follow(page, "Cost");
    for (const name of ["Harness", "7 days"]) {
      await page.getByRole("link", { name, exact: true }).press("Enter");
      await page.locator("a[aria-current]:focus").getByText(name).waitFor();
    }
  }));

// Last, since they change the totals.
await test("a new call appears by itself, and the focus and a longer list stay as they were", () =>
  visit(browser, DESKTOP, async (page) => {
    // A list that grows with the news, and so is drawn again.
    let length = 6;
    await page.route("**/api/advice?*", async (route) => {
      const response = await route.fetch();
      const [group] = await response.json();
      await route.fulfill({ response, json: Array.from({ length }, (_, number) => ({ ...group, advice: `hint ${number + 1}` })) });
    });
    await page.reload();
    await region(page, "What to change").getByRole("button", { name: "Show more" }).click();
    await region(page, "Conversations").getByRole("link").filter({ hasText: "opencode" }).focus();
    length += 1;
    await converse(page, "Anything new?");
    await region(page, "Conversations").getByText("Anything new?").waitFor();
    await region(page, "What to change").getByText("hint 7").waitFor();
    await page.keyboard.press("Enter");
    await page.locator(".heading").getByText("opencode").waitFor();
  }));

await test("a chosen call stays, until the reader follows the newest again", () =>
  visit(browser, DESKTOP, async (page) => {
    const said = ["Count with me.", "One.", "Two.", "Three.", "Four.", "Five.", "Six."];
    await converse(page, ...said.slice(0, 1));
    await converse(page, ...said.slice(0, 3));
    await openConversation(page, said[0]);
    await page.getByRole("button", { name: "Previous call" }).click();
    await converse(page, ...said.slice(0, 5));
    await region(page, "Cost").getByText("3 calls").waitFor();
    await showsCall(page, 1);
    await page.getByRole("button", { name: "Follow the newest" }).click();
    await converse(page, ...said);
    await showsCall(page, 4);
  }));

await test("a new call leaves a chart where it was panned to, and the focus on its control", () =>
  visit(browser, DESKTOP, async (page) => {
    const said = Array.from({ length: 63 }, (_, number) => `Line ${number} of the song.`);
    for (let length = 1; length < 60; length += 2) await converse(page, ...said.slice(0, length));
    await openConversation(page, said[0]);
    await page.getByRole("button", { name: "Zoom in" }).click();
    const pan = page.getByRole("slider", { name: "Move along" });
    await pan.fill("2");
    await converse(page, ...said.slice(0, 61));
    await showsCall(page, 31);
    assert.equal(await pan.inputValue(), "2");

    const summary = page.locator("details[data-key^=item] summary").first();
    await summary.focus();
    await converse(page, ...said);
    await region(page, "Cost").getByText("32 calls").waitFor();
    await showsCall(page, 31);
    assert.ok(await summary.evaluate((node) => node === document.activeElement));
    await page.getByRole("button", { name: "Follow the newest" }).click();
    assert.equal(await pan.inputValue(), "12");
  }));

await browser.close();
