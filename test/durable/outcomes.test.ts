import { describe, expect, onTestFinished, test } from "vitest";
import { faultOf } from "wirepact";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { testApp } from "../support/apps.ts";
import { clockOf } from "../support/clocks.ts";
import { backends } from "../support/stores.ts";
import { Noted } from "./events.ts";
import { aborted, fail, quickly, system } from "./system.ts";

const hour = 3_600_000;
const slowly = { initialDelayMs: 3 * hour, maxDelayMs: 3 * hour };
const expired = expect.stringMatching(/ttlMs ran out.*last error.*It broke/);

/** Passes its timeout when it first runs, and then throws. */
function timesOutOnce() {
  let runs = 0;
  return (_, ctx) => (runs++ === 0 ? aborted(ctx) : fail());
}

describe.each(backends)("outcomes on $name", (backend) => {
  async function shopThat(handler, settings, options) {
    const shop = await system(backend).node("shop");
    const noted = shop.publisher(Noted, { faultsTo: "faults" });
    const faults = shop.faults(Noted);
    shop.on(Noted, "work", handler, { timeoutMs: 50, ...settings });
    await shop.start();
    await noted.publish("a", options);
    return { shop, faults };
  }

  test("a timeout keeps the outcome unknown through later attempts, and through a replay", async () => {
    const { shop, faults } = await shopThat(timesOutOnce(), { retry: quickly });
    const verdict = { outcome: "unknown", reason: "It broke.", attempts: 3 };
    await shop.bus.deadLetters.replay((await shop.deadLetters(1)).map(({ id }) => id));
    await expect.poll(() => faults).toMatchObject([verdict, verdict]);
    expect(await shop.dead()).toMatchObject([{ ...verdict, data: "a" }]);
  });

  test.each([
    ["threw", fail, { outcome: "failed", reason: expired }],
    ["timed out", (_, ctx) => aborted(ctx), { outcome: "unknown", reason: expect.stringMatching(/ttlMs.*last error/) }],
  ])("expiry keeps the outcome and the error of an attempt that %s", async (_, handler, verdict) => {
    const { shop, faults } = await shopThat(handler, { retry: slowly }, { ttlMs: hour });
    await expect.poll(() => shop.group("work")).toMatchObject({ retrying: 1 });
    await clockOf(shop.database).step(2 * hour);
    await expect.poll(() => faults).toMatchObject([verdict]);
    expect(await shop.dead()).toMatchObject([verdict]);
  });
});

test("the harness keeps an unknown outcome and the last error, as durable does", async () => {
  const store = sqlite(":memory:");
  onTestFinished(() => store.close());
  const [via, app, faults] = [harness({ store, duplicates: false }), testApp("shop"), []];
  const noted = app.publisher(Noted, { via, faultsTo: "faults" });
  const retry = { initialDelayMs: hour, maxDelayMs: hour };
  app.subscribe(Noted, timesOutOnce(), { via, group: "work", timeoutMs: 50, retry });
  app.subscribe(faultOf(Noted), (fault) => void faults.push(fault), { via, group: "faults" });
  await app.start();
  await noted.publish("a", { ttlMs: 1.25 * hour });
  await via.advance(3 * hour);
  expect(faults).toMatchObject([{ outcome: "unknown", reason: expired, attempts: 2 }]);
});
