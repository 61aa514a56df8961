import { existsSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { insert, Placed, startedShop, turns } from "./sqlite-shop.ts";

// The poll never comes, so whatever a connection hears of another, it was told.
vi.mock("../../src/flow/real-time.ts", async (original) => {
  const real: typeof import("../../src/flow/real-time.ts") = await original();
  return { ...real, setTimeout: (work, ms) => real.setTimeout(ms < 10 ? work : () => {}, ms) };
});

/** A script that only publishes, and another connection that counts the times that it is woken for the outbox. */
async function scriptAndListener() {
  const path = scratch()("shop.db");
  const store = sqlite(path);
  const app = testApp("shop");
  const placed = app.publisher(Placed, { via: durable({ store }) });
  await app.start({ workers: false });
  const view = await sqlite(path).open("shop", console);
  onTestFinished(() => view.close({ release: true }));
  const woken = vi.fn();
  view.watch((stage) => stage === "outbox" && woken());
  woken.mockClear();
  return { app, store, placed, woken };
}

test("another connection is told of a publish, even if the publisher stops at once", async () => {
  const { app, placed, woken } = await scriptAndListener();
  await placed.publish({ id: 1 });
  await app.stop();
  await expect.poll(() => woken).toHaveBeenCalled();
});

test("it is told of a transaction of the user's own once that commits", async () => {
  const { store, placed, woken } = await scriptAndListener();
  store.db.exec("BEGIN");
  placed.publishIn(store.db, { id: 1 });
  await turns(3);
  expect(woken).not.toHaveBeenCalled();
  store.db.exec("COMMIT");
  await expect.poll(() => woken).toHaveBeenCalled();
});

test("a process makes the file for signals only when it has company", async () => {
  const path = scratch()("shop.db");
  const { placed, bus } = await startedShop(path);
  await placed.publish({ id: 1 });
  await bus.flush();
  expect(existsSync(`${path}-bell`)).toBe(false);
  await startedShop(path);
  expect(existsSync(`${path}-bell`)).toBe(true);
});

test("publishes that are written as one keep their order around a transaction, less one that is cancelled", async () => {
  const { store, placed, bus, seen } = await startedShop(scratch()("shop.db"));
  const ids = Array.from({ length: 300 }, (_, id) => id);
  const cancel = new AbortController();
  const results = ids.map((id) => {
    if (id !== 40) return placed.publish({ id }, { signal: id === 20 ? cancel.signal : undefined });
    return store.transaction((tx) => {
      insert(tx, id);
      placed.publishIn(tx, { id });
    });
  });
  cancel.abort();
  const refused = (await Promise.allSettled(results)).flatMap(({ status }, id) => (status === "rejected" ? [id] : []));
  await bus.flush();
  expect([refused, seen]).toEqual([[20], ids.filter((id) => id !== 20)]);
});
