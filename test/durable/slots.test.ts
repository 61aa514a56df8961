import { describe, expect, test } from "vitest";
import { memory } from "wirepact/memory";
import { harness } from "wirepact/testing";
import { andThen } from "../../src/flow/maybe.ts";
import { testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { run } from "../tools/cli-inline.ts";
import { Noted } from "./events.ts";
import { becomes, fail, system } from "./system.ts";

const hour = 3_600_000;

describe.each(backends)("slots, on $name", (backend) => {
  test("a message replaces, yields or is cancelled in the order of the calls, and bad input changes nothing", async () => {
    const shop = await system(backend).node("shop");
    const seen = shop.on(Noted, "notes");
    const { publish, publishMany, cancel } = shop.publisher(Noted);
    await shop.start();
    const [, , wasCancelled] = await Promise.all([
      publishMany(["a", "b", "c"], { slot: (text) => text, delayMs: hour }),
      publish("dropped", { slot: "a", delayMs: 1, ifPending: "keep" }),
      cancel("b"),
      publish("sooner", { slot: "c", delayMs: 20 }),
    ]);
    await becomes(seen, ["sooner"]);
    expect([wasCancelled, await cancel("c")]).toEqual([true, false]);

    await expect(publish("x", { slot: "a" })).rejects.toThrow("needs a delay");
    await expect(publish("x", { ifPending: "keep", delayMs: 1 })).rejects.toThrow("no slot is given");
    await expect(publish("x", { slot: "a", ifPending: "skip", delayMs: 1 })).rejects.toThrow('"replace" or "keep"');
    await expect(publishMany(["x", "y"], { slot: "a", delayMs: 1 })).rejects.toThrow("cannot share one slot");
    for (const slot of ["", 7, null, "a\0", "\ud800", "x".repeat(513)]) {
      await expect(publish("x", { slot, delayMs: 1 })).rejects.toThrow("is not usable");
      await expect(cancel(slot)).rejects.toThrow("is not usable");
    }
    expect(await shop.bus.status()).toMatchObject({ slots: [{ event: "noted", waiting: 1 }], outbox: { delayed: 1 } });
    const { path, url } = shop.database.description;
    expect((await run(["status", path ?? url])).stdout).toContain("noted: 1 message in slots");
  });
});

test("a transport with no store refuses slots", async () => {
  const app = testApp("shop");
  const noted = app.publisher(Noted, { via: memory() });
  await app.start();
  await expect(noted.publish("x", { slot: "a" })).rejects.toThrow("has no slots");
  await expect(noted.cancel("a")).rejects.toThrow("has no slots");
});

test.each(backends)("the harness keeps slots by its own clock, on $name", async (backend) => {
  const store = (await backend.database()).store();
  const via = harness({ store, duplicates: false });
  const app = testApp("shop");
  const seen = [];
  const noted = app.publisher(Noted, { via });
  app.subscribe(Noted, (text) => void seen.push(text), { via, group: "notes" });
  await app.start();
  await noted.publishMany(["a", "b", "c"], { slot: (text) => text, id: (text) => text, delayMs: hour });
  await noted.publish("later", { slot: "a", id: "a", delayMs: 2 * hour });
  await noted.publish("dropped", { slot: "b", delayMs: 1, ifPending: "keep" });
  await expect(store.transaction((tx) => andThen(noted.cancelIn(tx, "b"), fail))).rejects.toThrow("It broke.");
  expect(await store.transaction((tx) => noted.cancelIn(tx, "c"))).toBe(true);
  await via.advance(hour);
  expect([seen, await noted.cancel("b")]).toEqual([["b"], false]);
  await store.transaction((tx) => noted.publishIn(tx, "again", { slot: "b", delayMs: 1, ifPending: "keep" }));
  await via.advance(hour);
  expect(seen).toEqual(["b", "again", "later"]);
});

test("slots can be cancelled on a transport that leaves batches to the runtime", async () => {
  const store = (await backends[0].database()).store();
  const via = { ...harness({ store }), gathersBatches: false };
  const app = testApp("shop");
  const noted = app.publisher(Noted, { via });
  app.subscribeMany(Noted, () => {}, { via, group: "notes" });
  await app.start();
  await noted.publishMany(["a", "b"], { slot: (text) => text, delayMs: hour });
  expect([await noted.cancel("a"), await store.transaction((tx) => noted.cancelIn(tx, "b"))]).toEqual([true, true]);
});
