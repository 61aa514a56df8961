import { existsSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { permanent } from "wirepact";
import { range } from "../../durable/events.ts";
import { backends } from "../../support/stores.ts";
import { addressOf } from "../cli-process.ts";
import { billing, dashboardOf, listOf, order } from "./page.ts";

const [onSqlite] = backends;

test.each(backends)(
  "on $name, the page says that its process has gone, has restarted, or is read-only",
  async (backend) => {
    const app = await billing(backend, [order(1)]);
    await app.deadLetters(1);
    const { tab, dashboard, text, rows, press, visit, cells } = await listOf(app);
    await press("Replay all 1…");
    await text("#confirm-title").toBe("Replay 1 dead letter?");
    dashboard.child.kill("SIGTERM");
    await dashboard.ended;
    await text("#trouble").toContain("run wirepact dashboard again");
    expect([await tab.locator("dialog[open]").count(), await tab.locator("#replay-all").isDisabled()]).toEqual([
      0,
      true,
    ]);

    const { url, ask } = await dashboardOf([app], "--port", dashboard.url.port, "--read-only");
    await text("#trouble").toContain("has since been restarted");
    await tab.evaluate((hash) => Object.assign(location, { hash }) && undefined, url.hash);
    await text("#notices").toMatch(/^Read-only.*start it without\.$/);
    await rows().toHaveLength(1);
    expect([tab.url(), await tab.getByRole("checkbox").count()]).toEqual([`${url.origin}/?view=messages`, 0]);
    const changers = () => tab.getByRole("button", { name: /replay|discard|retry|pause/i }).count();
    await press("orders.placed");
    expect(await changers()).toBe(0);
    await press("Close");
    await visit("Queues");
    await cells("#queue-rows").toHaveLength(2);
    expect(await changers()).toBe(0);
    for (const path of ["propose", "confirm", "pause"])
      expect((await ask(`/api/${path}`, { body: "{}" })).status).toBe(403);
  },
);

test("a SQLite file that is replaced is read afresh, and the page says so", async () => {
  const [old, restored] = [await billing(onSqlite, [order(1)]), await billing(onSqlite, [order(2), order(3)])];
  await Promise.all([old.deadLetters(1), restored.deadLetters(2)]);
  await restored.stop();
  const { text, rows } = await listOf(old);
  await rows().toHaveLength(1);
  await old.stop();
  // A connection that stayed open would keep the old log, which SQLite would lay over the new file.
  await expect.poll(() => existsSync(`${addressOf(old.database)}-wal`)).toBe(false);
  renameSync(addressOf(restored.database), addressOf(old.database));
  await text("#notices").toMatch(/app\.db was replaced at .*must be restarted\.$/);
  await rows().toHaveLength(2);
});

test("at 390 px nothing is off screen, right-to-left pieces keep their order, and tabs are tabs", async () => {
  const [first, second] = ["שלום", "مرحبا"];
  const app = await billing(onSqlite, [order(1, `${first}\u200f ${"k".repeat(200)}`), order(2)], () => {
    throw permanent(new Error(`No route:\t${first} -> ${second}\r\n\tat \u001b[31m${"x".repeat(100)}\u202e`));
  });
  await app.deadLetters(2);
  const { tab, text, rows, cells, press, visit } = await listOf(app, { viewport: { width: 390, height: 800 } });
  const overflowing = () =>
    tab
      .locator("td, th, dd, pre, button, nav a")
      .evaluateAll((all) => all.filter((each) => each.getBoundingClientRect().right > 390).length);
  await rows().toHaveLength(2);
  await text("#causes .why").toBe(`No route:\t${first} -> ${second}\n\tat ${"x".repeat(100)}\\u202e`);
  await text("#rows").not.toContain("\\u200f");
  const lefts = await tab.locator("#causes .why").evaluate((why) => {
    const texts = document.createTreeWalker(why, NodeFilter.SHOW_TEXT);
    const found = [];
    while (texts.nextNode()) {
      const at = texts.currentNode.data.search(/[\u05d0-\u06ff]/);
      const letter = new Range();
      letter.setStart(texts.currentNode, Math.max(0, at));
      letter.setEnd(texts.currentNode, at + 1);
      if (at >= 0) found.push(letter.getBoundingClientRect().left);
    }
    return found;
  });
  expect([lefts.length, lefts[0] < lefts[1], await overflowing()]).toEqual([2, true, 0]);
  await tab.locator(".opens").last().click();
  expect(await overflowing()).toBe(0);
  await press("Close");
  await visit("Queues");
  await cells("#queue-rows").toHaveLength(2);
  expect(await overflowing()).toBe(0);
});

test("behind a large backlog a look stops counting, and the page says that there is more", async () => {
  const app = await billing(onSqlite, [order(0)]);
  await app.bus.pause("invoices");
  await app.placed.publishMany(
    range(20_500).map((id) => order(id)),
    { delayMs: 3_600_000 },
  );
  const { visit, cells } = await listOf(app);
  await visit("Queues");
  await cells("#queue-rows").toContainEqual(expect.stringMatching(/outbox 0\+ 20,000 delayed, more not counted/));
});
