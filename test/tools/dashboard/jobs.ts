import { describe, expect, test } from "vitest";
import { event, retryAfter } from "wirepact";
import { schedule } from "wirepact/durable";
import { z } from "zod";
import { range } from "../../durable/events.ts";
import { system } from "../../durable/system.ts";
import { backends } from "../../support/stores.ts";
import { hour, once, replica, Shipped } from "../../workflow/flows.ts";
import { dashboardOf, order, Placed, tabAt } from "./page.ts";

const Tick = event("tick", z.object({}));
const row = (pattern) => expect.arrayContaining([expect.stringMatching(pattern)]);

describe.each(backends)("running the system on $name", (backend) => {
  test("a group is paused, resumed and retried, and limits and schedules are shown", async () => {
    const app = await system(backend).node("billing");
    const state = { isMended: false, handled: [] };
    app.on(Placed, "invoices", ({ id }) => {
      if (!state.isMended) throw retryAfter(hour, new Error(id === 2 ? "Card locked" : `Timeout for ${id}`));
      state.handled.push(id);
    });
    const mailed = app.on(Placed, "mail", undefined, { limit: { rate: { count: 1, perMs: hour } } });
    app.on(Tick, "clock");
    schedule(app.app, Tick, () => ({}), { via: app.bus, cron: "* * * * * *", name: "often" });
    schedule(app.app, Tick, () => ({}), { via: app.bus, cron: "0 3 29 2 *", timeZone: "Asia/Tokyo", name: "rare" });
    const placed = app.publisher(Placed);
    await app.start();
    await placed.publishMany(range(3).map((id) => order(id)));
    const { url } = await dashboardOf([app]);
    const { tab, seen, text, rows, cells, find, press, visit, confirm, outcome } = await tabAt(url, {
      locale: "en-GB",
    });

    await visit("Queues");
    await cells("#queue-rows").toEqual(row(/group invoices 3 \d+s 3 retrying/));
    await cells("#limit-rows").toEqual(["billing mail orders.placed 1 per 3600000 ms 2"]);
    await cells("#queue-rows").toEqual(row(/group mail 2 \d+s at its limit/));
    await tab.locator("#limit-rows a").click();
    const limited = range(3).filter((id) => id !== mailed[0].id);
    await rows().toEqual(limited.map((id) => expect.stringMatching(`c${id}limited`)));
    await text("#rows").not.toContain("found in");

    await find("timeout");
    await press("Retry all now…");
    await cells("#confirmed").toEqual([expect.stringMatching(/^2 Timeout for … billing, group invoices/)]);
    state.isMended = true;
    await press("Retry 2 messages");
    await outcome().toBe("Retried 2 messages. 2 handled.");
    expect(state.handled.toSorted()).toEqual([0, 1]);
    await text("#past").toMatch(/^(Handled: orders\.placed [^H]+){2}$/);

    await visit("Queues");
    await tab.getByRole("row", { name: "group invoices" }).getByRole("button", { name: "Pause…" }).click();
    await text("#confirm-title").toBe("Pause group invoices of billing?");
    await press("Pause");
    await cells("#queue-rows").toEqual(row(/group invoices 1 \d+s paused/));
    await confirm("Retry now…", "Retry 1 message");
    await outcome().toBe("Retried 1 message. 1 still waiting.");
    await confirm("Resume…", "Resume");
    await outcome().toBe("Retried 1 message. 1 handled.");

    await visit("Schedules");
    await cells("#schedule-rows").toEqual([
      expect.stringMatching(/^tick \(often\) billing \* \* \* \* \* \* UTC .* UTC \d+s ago .* UTC .* active/),
      expect.stringMatching(/^tick \(rare\) billing 0 3 29 2 \* Asia\/Tokyo never 29 Feb, 03:00:00 GMT\+9 in \d+/),
    ]);
    expect(seen.errors).toEqual([]);
  });

  test("a run is found by state or id, shown as a timeline, and followed to its end after a replay", async () => {
    let isMended = false;
    const shop = await replica(system(backend), async ({ note }, run) => {
      await run.step("reserve", () => ({ shelf: 7 }));
      const declined = new Error("Declined", { cause: new Error("The bank answered 402.") });
      if (note === "bad") await run.step("charge", () => (isMended ? "paid" : Promise.reject(declined)), once);
      if (note === "slow") await run.step("charge", () => Promise.reject(retryAfter(hour, new Error("Bank is busy"))));
      await run.waitFor("shipment", Shipped, { timeoutMs: hour });
    });
    await Promise.all([shop.order("a"), shop.order("b", "bad"), shop.order("c", "bad")]);
    await Promise.all([shop.reaches("waiting", "a"), shop.reaches("failed", "b"), shop.reaches("failed", "c")]);
    const { tab, seen, text, cells, find, press, visit, outcome } = await tabAt((await dashboardOf([shop])).url);
    const steps = () => expect.poll(() => tab.locator("#timeline li").allTextContents(), { interval: 50 });
    await cells("#causes").toEqual([
      expect.stringMatching(/^2 Run … failed\. Declined Caused by: The bank answered 402/),
    ]);

    await visit("Runs");
    await cells("#run-counts").toEqual(["checkout shop 0 1 0 2 0"]);
    await tab.locator("#run-state").selectOption("waiting");
    await cells('[aria-label="Runs"]').toEqual([
      expect.stringMatching(/^a checkout shop waiting .* for shipped, until/),
    ]);
    await find("#b");
    await tab.getByRole("link", { name: "b", exact: true }).click();
    await steps().toEqual([
      expect.stringMatching(/^reserve done.*{"shelf":7}$/),
      expect.stringMatching(/^charge failed.*Error: DeclinedCaused by: The bank answered 402\.$/),
    ]);

    isMended = true;
    await tab.getByRole("link", { name: "Find its dead letter" }).click();
    await press("ordered");
    await press("Replay");
    await text("#outcomes").toMatch(/1 still waiting\.Its run goes on\./);
    await visit("Runs");
    await tab.getByLabel("Run id").fill("b");
    await press("Find run");
    await cells('[aria-label="Runs"]').toHaveLength(1);
    await tab.getByRole("link", { name: "b", exact: true }).click();
    await steps().toEqual(row(/^shipment waiting.*until/));
    await shop.ship("b");
    await steps().toEqual(row(/^shipment done.*Got shipped/));
    await outcome().toBe("Replayed 1 dead letter. 1 handled.");

    await shop.order("d", "slow");
    await find("d");
    await cells('[aria-label="Runs"]').toEqual(row(/^d .* waiting .* Bank is busy A step waits to be retried, until/));
    await find("busy");
    await text("#none").toContain("look among the waiting runs");
    await find("declined");
    await press("Discard all 1…");
    await text("dialog[open]").toMatch(/Its key or id: c(?![\da-f])/);
    expect(seen.errors).toEqual([]);
  });
});
