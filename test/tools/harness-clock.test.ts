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
