import { expect, test } from "vitest";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { Noted } from "../durable/events.ts";
import { testApp } from "../support/apps.ts";

test("the harness's clock starts where it is told to, and handlers read the time at which they were due", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false, startAt: new Date("2001-01-01T00:00Z") });
  const app = testApp("shop");
  const times = [];
  const noted = app.publisher(Noted, { via });
  app.subscribe(Noted, () => void times.push(via.now()), { via, group: "notes" });
  await app.start();
  await noted.publish("a", { availableAt: new Date("2001-01-01T00:01Z") });
  await via.advance(120_000);
  expect([times, via.now()]).toEqual([[new Date("2001-01-01T00:01Z")], new Date("2001-01-01T00:02Z")]);
  expect(() => harness({ startAt: new Date("soon") })).toThrow("startAt must be a valid Date");
});

test("a dead letter is replayed to the group that gave up, with no delay and new attempts", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const [app, seen] = [testApp("shop"), []];
  const noted = app.publisher(Noted, { via });
  const picky = (_, { attempt }) => seen.push(`picky ${attempt}`) < 3 && Promise.reject(new Error("No."));
  app.subscribe(Noted, () => seen.push("easy"), { via, group: "easy" });
  app.subscribe(Noted, picky, { via, group: "picky", retry: { maxAttempts: 1 } });
  await app.start();
  await noted.publish("a", { delayMs: 1000, ttlMs: 2000 });
  await via.advance(5000);
  const letters = via.deadLetters();
  expect([await via.replayDeadLetters(letters), await via.replayDeadLetters(letters)]).toEqual([1, 0]);
  await via.settled();
  expect([seen, via.deadLetters()]).toEqual([["easy", "picky 1", "picky 1"], []]);
});
