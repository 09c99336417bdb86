// The dashboard over the subscription on trial in tests/tests/dashboard/scene.rs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DESKTOP, PHONE, launch, region, told, visit } from "./browser.js";

const browser = await launch();

for (const [name, screen] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
  await test(`the meters, the holdout, what was done again and a quiz show on a ${name}`, () =>
    visit(browser, screen, async (page) => {
      const meters = await region(page, "Quota of anthropic").innerText();
      assert.match(meters, /5-hour window.*Resets .*At this pace the limit comes at .*\d\d% used.*Week.*13% used/s);
      assert.match(await region(page, "Estimated quota on anthropic").innerText(), /Used.*~\d.*% of a 5-hour window/s);
      assert.match(await region(page, "Measured effect").innerText(), /50% of conversations.*Held out.*Too few to tell/s);

      await region(page, "Conversations").getByRole("link").filter({ hasText: "Do job" }).first().click();
      assert.match(await region(page, "Quota saved").innerText(), /~\d+.*%.*estimated/s);
      assert.match(await region(page, "Done again").innerText(), /Reads and searches\D*1\D*0/);
      await region(page, "Quizzes").getByText("0 of 1 question right").click();
      assert.ok((await region(page, "Quizzes").innerText()).includes(told("MARKUP")));
    }));
}

await browser.close();
