import { describe, expect, test } from "vitest";
import { event, snooze } from "wirepact";
import { memory } from "wirepact/memory";
import { restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { z } from "zod";
import { post } from "../rest/shop.ts";
import { testApp } from "../support/apps.ts";

const V1 = z.object({ at: z.date() });
const V2 = z.object({ year: z.number() });
const entry = { schema: V1, up: ({ at }) => ({ year: at.getUTCFullYear() }) };
const [Old, New] = [event("filed", V1), event("filed", V2, { version: 2, previous: { 1: entry } })];

/** Starts an app that subscribes, and gives it with its publisher. */
async function started(via, handled, published, handler, options = { group: "files" }) {
  const app = testApp("shop");
  app.subscribe(handled, handler, { via, ...options });
  const { publish } = app.publisher(published, { via });
  await app.start();
  return { app, publish };
}

describe("a snooze", () => {
  test.each([-1, -0.5, Number.NaN, Number.POSITIVE_INFINITY, "5", null, undefined])("of %s is refused", (ms) => {
    expect(() => snooze(ms)).toThrow("snooze(ms) must be a whole number from 0");
  });

  test("fails, and says why, where nothing is delivered again", async () => {
    const { app, publish } = await started(memory(), New, New, () => Promise.reject(snooze(5)));
    await publish({ year: 1 });
    await expect
      .poll(() => app.logs.find(({ level }) => level === "error")?.err.message)
      .toContain("snooze(), but memory delivers at most once");
  });

  test("follows the harness's clock, until the message's ttl", async () => {
    const via = harness({ store: sqlite(":memory:") });
    const attempts = [];
    const { publish } = await started(via, New, New, (_, { attempt }) => {
      attempts.push(attempt);
      throw snooze(1000);
    });
    await publish({ year: 1 }, { ttlMs: 30_500 });
    await via.advance(30_499);
    expect([attempts, via.deadLetters()]).toEqual([Array(31).fill(1), []]);
    await via.advance(1);
    expect(via.deadLetters()).toMatchObject([{ attempts: 0, reason: expect.stringContaining("ttlMs") }]);
  });
});

describe("versions", () => {
  test.each([
    [{ version: 0 }, 'The version of event "filed" must be a whole number'],
    [{ version: "2" }, 'The version of event "filed" must be a whole number'],
    [{ previous: { 1: entry } }, 'is at version 1, so previous cannot have "1"'],
    [{ version: 2, previous: { v1: entry } }, 'previous cannot have "v1"'],
    [{ version: 2, previous: [entry] }, "must be such as { 1: { schema, up } }"],
    [{ version: 2, previous: { 1: { schema: V1 } } }, "needs up"],
    [{ version: 2, previous: { 1: { up: entry.up } } }, "is not a Standard Schema"],
    [{ version: 2, previous: { 1: { ...entry, down: 1 } } }, 'has no option "down"'],
  ])("a wrong declaration is refused (%#)", (options, message) => {
    expect(() => event("filed", V2, options)).toThrow(message);
  });

  test("only a version above 1 is sent, and not with what its handler publishes", async () => {
    const via = memory();
    const sent = [];
    const Other = event("other", z.number());
    const note = (_, { headers }) => sent.push(headers["wirepact-version"]);
    const other = await started(via, Other, Other, note);
    const { publish } = await started(via, New, New, (data, ctx) => other.publish(note(data, ctx)));
    await publish({ year: 1 });
    await expect.poll(() => sent).toEqual(["2", undefined]);
  });

  test("a plain POST is read by the version in its header, and told what is wrong with that", async () => {
    const [via, app, seen] = [restServer({ listen: {} }), testApp("shop"), []];
    app.subscribe(New, (data) => seen.push(data), { via });
    await app.start();
    const send = (body, version) => post(`${via.url}/filed`, body, version ? { "wirepact-version": version } : {});
    await send('{"at":"2020-01-01T00:00:00Z"}');
    await send('{"year":2021}', "2");
    expect(seen).toEqual([{ year: 2020 }, { year: 2021 }]);
    expect((await send("{}", "3")).body).toMatchObject({ status: 503, detail: expect.stringContaining("is newer") });
    for (const version of ["v2", "0", "2.0", "02", "2, 2", "9999999999"]) {
      expect((await send("{}", version)).body).toMatchObject({ status: 400, code: "malformed" });
    }
  });

  test("the harness holds a newer version until an app that knows it starts", async () => {
    const via = harness({ store: sqlite(":memory:"), duplicates: false });
    const seen = [];
    const { publish } = await started(via, Old, New, () => seen.push("old"));
    await publish({ year: 1 });
    await via.advance(7 * 86_400_000);
    await started(via, New, New, (data, { attempt }) => seen.push([data, attempt]));
    await via.settled();
    expect([seen, via.deadLetters()]).toEqual([[[{ year: 1 }, 1]], []]);
  });
});
