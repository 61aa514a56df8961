import { describe, expect, test } from "vitest";
import { permanent, retryAfter } from "wirepact";
import { range } from "../../durable/events.ts";
import { backends } from "../../support/stores.ts";
import { billing, dashboardOf, listOf, order, tabAt } from "./page.ts";

const untaxed = ({ id, customer }) => {
  throw permanent(new Error(`Order ${id} has no tax rate for ${customer.slice(0, 2)}.`));
};

describe.each(backends)("dead letters on $name", (backend) => {
  test("an order is found and replayed by keyboard alone, and followed until it is dead again or handled", async () => {
    const app = await billing(backend, [order(4711), order(14711)]);
    const { messageId } = (await app.deadLetters(2)).find(({ data }) => data.id === 4711);
    const { url } = await dashboardOf([app]);
    const { tab, seen, text, rows, find, outcome } = await tabAt(url);
    const keys = async (...names) => {
      for (const name of names) await tab.keyboard.press(name);
    };
    const focus = () =>
      expect.poll(() =>
        tab.evaluate(() => `${document.activeElement.id} ${getComputedStyle(document.activeElement).outlineStyle}`),
      );
    await text("#found").toBe("2");
    await tab.keyboard.type("4711");
    await keys("Enter");
    await focus().toMatch(/^open .* solid$/);
    expect(tab.url()).toBe(`${url.origin}/?view=messages&text=4711`);
    await keys("Enter");
    await text("#detail dl").toMatch(/billing, group invoices.*It is refused\..*data\.id/);
    expect(JSON.parse(await tab.locator("#payload").textContent())).toEqual(order(4711));
    await keys("Tab", "Enter");
    await outcome().toBe("Replayed 1 dead letter. 1 dead again.");
    await text(".outcome.bad").toContain("It is refused.");
    await focus().toBe("messages-title solid");

    app.state.isMended = true;
    await app.bus.pause("invoices");
    await tab.reload();
    await rows().toEqual([expect.stringContaining("dead")]);
    await keys("Enter");
    await focus().toMatch(/^open /);
    await keys("Enter", "Tab", "Enter");
    await text("#outcomes").toMatch(/1 still waiting\..*Group invoices of billing is paused/);
    await app.bus.resume("invoices");
    await text(".outcome.well p").toBe("Replayed 1 dead letter. 1 handled.");
    expect(app.state.handled).toEqual([4711]);
    await text("#past").toMatch(
      new RegExp(`^Handled: orders.placed ${messageId} \\(billing, group invoices\\), replayed here at \\S+$`),
    );
    await rows().toEqual([]);

    await find(messageId);
    await text("#past").toContain("billing received it (orders.placed, from billing)");
    await find("4712");
    await text("#none").toContain("It may have been handled, or never sent");
    await tab.goBack();
    await expect.poll(() => tab.locator("#text").inputValue()).toBe(messageId);
    expect(seen).toEqual({ errors: [], origins: new Set([url.origin]) });
  });

  test("causes are counted apart, and all that match go oldest first, but none that died after the question", async () => {
    const orders = [...range(130).map((id) => order(id, "NO-1")), order(200, "SE-1"), order(201, "SE-2")];
    const app = await billing(backend, orders, untaxed);
    await app.deadLetters(132);
    const { tab, seen, text, rows, cells, find, press, confirm, outcome } = await listOf(app);
    await cells("#causes").toEqual([
      expect.stringMatching(/^130 Order … has no tax rate for NO\. billing, group invoices orders\.placed/),
      expect.stringMatching(/^2 Order … has no tax rate for SE\./),
    ]);
    await find("NO");
    await text("#found").toBe("130 dead, 0 waiting");
    await press("Replay all 130…");
    await cells("#confirmed").toEqual([expect.stringMatching(/^130 Order … has no tax rate for NO\./)]);
    await text("#confirm").toContain("Among their keys or ids: NO-1They");
    await app.placed.publish(order(300, "NO-2"));
    await app.deadLetters(133);
    app.state.isMended = true;
    await press("Replay 130 dead letters");
    await outcome().toBe("Replayed 130 dead letters. 130 handled.");
    expect(app.state.handled).toEqual(range(130));
    await rows().toEqual([expect.stringContaining("Order 300")]);
    await text("#past").toMatch(/^(Handled: [^H]+){10}More than these 10 were handled or discarded here\.$/);

    await tab.getByLabel("Select all").press("Space");
    await confirm("Replay 1 selected…", "Replay 1 dead letter");
    await text("#found").toBe("0 dead, 0 waiting");
    await rows().toEqual([]);
    await text("#messages-title").toBe("Messages that mention “NO”");

    await find("");
    await confirm("Discard…", "Cancel");
    expect(await app.dead()).toHaveLength(2);
    await tab.locator("#causes a").click();
    await text("#messages .title").toBe("Dead letters of one cause2");
    await confirm("Discard all 2…", "Discard 2 dead letters");
    await outcome().toBe("Discarded 2 dead letters.");
    await text("#none").toBe("No dead letter of this cause is left.");
    expect([app.state.handled.length, seen.errors]).toEqual([131, []]);
  });

  test("a number in an error's cause, a retry's error, a name and #22 find messages, in the app that is chosen", async () => {
    const app = await billing(backend, [order(22), order(7)], ({ id }) => {
      const cause = new Error("The gateway answered 503.", { cause: "socket hang up" });
      throw id === 22
        ? permanent(new Error("Charge failed", { cause }))
        : retryAfter(3_600_000, new Error("Card Locked", { cause }));
    });
    const other = await billing(backend, [order(22)]);
    await Promise.all([app.deadLetters(1), other.deadLetters(1)]);
    await expect.poll(() => app.group("invoices")).toMatchObject({ retrying: 1 });
    const { tab, text, rows, find } = await tabAt((await dashboardOf([app, other])).url);
    const found = {
      503: "1 dead, 1 waiting",
      "card locked": "0 dead, 1 waiting",
      "Orders.Placed": "2 dead, 1 waiting",
      50: "0 dead, 0 waiting",
      invoices: "2 dead, 1 waiting",
      "#22": "2 dead, 0 waiting",
    };
    for (const [words, count] of Object.entries(found)) {
      await find(words);
      await text("#messages .title").toBe(`Messages that mention “${words}”${count}`);
    }
    await tab.locator("#app").selectOption("0/billing");
    await rows().toEqual([
      expect.stringMatching(/Charge failedCaused by: The gateway answered 503\.Caused by: socket hang up/),
    ]);
    expect(new URL(tab.url()).search).toBe("?app=0%2Fbilling&view=messages&text=%2322");
  });

  test("a row that has died again, or a double-click, gets the true outcome", async () => {
    const app = await billing(backend, [order(1)]);
    const [first] = await app.deadLetters(1);
    const { tab, text, press, outcome } = await listOf(app);
    await press("orders.placed");
    await app.bus.deadLetters.replay([first.id]);
    await app.deadLetters(1);
    await press("Replay");
    await text(".outcome.bad p").toBe("Nothing was changed. 1 had already been replayed or discarded. 1 dead again.");

    await expect.poll(() => tab.locator(".opens").getAttribute("id")).not.toContain(first.id);
    await press("orders.placed");
    await app.bus.deadLetters.discard((await app.dead()).map(({ id }) => id));
    await press("Replay");
    await text(".outcome.warn p").toContain("1 handled or discarded elsewhere.");

    await app.placed.publish(order(2));
    await press("orders.placed");
    app.state.isMended = true;
    await tab.locator("#replay").dblclick();
    await outcome().toBe("Replayed 1 dead letter. 1 handled.");
    expect([app.state.handled, await tab.locator("dialog[open]").count()]).toEqual([[2], 0]);
  });
});
