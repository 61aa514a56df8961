import { describe, expect, onTestFinished, test, vi } from "vitest";
import { event } from "wirepact";
import { memory } from "wirepact/memory";
import { z } from "zod";
import { Placed } from "../durable/events.ts";
import { quickly, system } from "../durable/system.ts";
import { gate, testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";

const Noted = event("noted", z.string());
const hasTimedOut = (app) => app.logs.some(({ err }) => err?.code === "timeout");

/** An app with one slot, whose first handler never ends. */
async function stuck(timeoutMs) {
  const [app, via, began] = [testApp("shop"), memory(), []];
  const handler = (text) => (began.push(text) === 1 ? new Promise(() => {}) : undefined);
  app.subscribe(Noted, handler, { via, concurrency: 1, timeoutMs });
  const noted = app.publisher(Noted, { via });
  await app.start();
  return { app, began, noted };
}

test.each([
  [100, 60_000],
  [90_000, 90_000],
])("a handler that never ends keeps its slot past a timeout of %i ms for %i ms more", async (timeoutMs, moreMs) => {
  const { app, began, noted } = await stuck(timeoutMs);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  await noted.publishMany(["stuck", "next"]);
  while (began.length === 0) await new Promise(setImmediate);
  await vi.advanceTimersByTimeAsync(timeoutMs + moreMs - 1);
  expect([hasTimedOut(app), began]).toEqual([true, ["stuck"]]);
  await vi.advanceTimersByTimeAsync(1);
  vi.useRealTimers();
  await expect.poll(() => began).toEqual(["stuck", "next"]);
  expect(app.logs.at(-1)).toMatchObject({ level: "warn", message: expect.stringContaining("ctx.signal") });
});

test("stop() does not wait out a handler that is past its timeout", async () => {
  const { app, noted } = await stuck(10);
  await noted.publish("stuck");
  await expect.poll(() => hasTimedOut(app)).toBe(true);
  await app.stop({ timeoutMs: 10 });
  expect(app.logs.filter(({ message }) => message.includes("ctx.signal"))).toEqual([]);
});

describe.each(backends)("on $name", (backend) => {
  const modes = backend.name === "SQLite" ? [false] : [false, true];

  test.each(modes)(
    "a handler past its timeout keeps its key until it ends (transactional: %s)",
    async (transactional) => {
      const shop = await system(backend).node("shop");
      const [placed, end, ended] = [shop.publisher(Placed), gate(), []];
      const handler = async ({ key, n }, { attempt }) => {
        if (n === 1 && attempt === 1) await end.opened;
        ended.push(`${key}${n}`);
      };
      shop.on(Placed, "cache", handler, { timeoutMs: 300, retry: quickly, transactional });
      await shop.start();
      await placed.publishMany([1, 2].map((n) => ({ key: "a", n })));
      await expect.poll(() => hasTimedOut(shop.app)).toBe(true);
      for (const n of [3, 4, 5]) {
        await placed.publish({ key: "b", n });
        await expect.poll(() => ended.at(-1)).toBe(`b${n}`);
      }
      end.open();
      await expect.poll(() => ended).toEqual(["b3", "b4", "b5", "a1", "a1", "a2"]);
    },
  );
});
