// The dashboard while its database is away.
import { test } from "node:test";
import { DESKTOP, launch, told, visit } from "./browser.js";

const browser = await launch();

await test("a login that cannot be checked gets a page that says so", () =>
  visit(browser, DESKTOP, async (page) => {
    await page.context().addCookies([{ name: "longhaul_token", value: told("UNCHECKED_TOKEN"), url: page.url() }]);
    await page.reload();
    await page.getByRole("alert").getByText("cannot check this token while its store is away").waitFor();
  }));

await browser.close();
