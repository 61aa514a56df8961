import { expect, test } from "vitest";
import { currentContext, event, permanent } from "wirepact";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { z } from "zod";
import { Noted, Placed, range } from "../durable/events.ts";
import { testApp } from "../support/apps.ts";

test("middleware wraps a batch once, and only its messages have a sender's context", async () => {
  const [via, seen] = [memory(), []];
  const note = ({ kind, data, messages }, next) => seen.push([kind, data, messages.length]) && next();
  const app = testApp("shop", { context: ["tenant"], middleware: [note] });
  const handler = (_, { messages }) =>
    seen.push([currentContext().values, messages.map(({ values }) => values.tenant)]);
  app.subscribeMany(Noted, handler, { via, size: 2, waitMs: 600_000 });
  const { publish } = app.publisher(Noted, { via });
  await app.start();
  for (const tenant of "ab") await app.withContext({ values: { tenant } }, () => publish(tenant));
  await expect
    .poll(() => seen)
    .toEqual([
      ["batch", ["a", "b"], 2],
      [{}, ["a", "b"]],
    ]);
});

test("a stop runs the batch that is gathering, without the message that does not parse", async () => {
  const [via, app, runs] = [memory(), testApp("shop"), []];
  app.subscribeMany(event("noted", z.string().max(1)), (texts) => runs.push(texts), { via, waitMs: 600_000 });
  const { publishMany } = app.publisher(Noted, { via });
  await app.start();
  await publishMany(["a", "too long", "b"]);
  await app.stop({ timeoutMs: 600_000 });
  expect(runs).toEqual([["a", "b"]]);
  expect(app.logs.filter(({ level }) => level === "error")).toHaveLength(1);
});

test.each([{ size: 0 }, { size: 10_001 }, { waitMs: -1 }, { waitms: 1 }])("%o is refused", (settings) => {
  expect(() => testApp("shop").subscribeMany(Noted, () => {}, { via: memory(), ...settings })).toThrow(/size|waitMs/);
});

test("in the harness, waitMs follows advance(), and a failed batch is split", async () => {
  const [via, app, runs] = [harness({ store: sqlite(":memory:") }), testApp("shop"), []];
  const handler = (orders) => {
    runs.push(orders.map(({ n }) => n));
    if (orders.some(({ n }) => n === 2)) throw permanent(new Error("No."));
  };
  app.subscribeMany(Placed, handler, { via, group: "work", transactional: true, waitMs: 1000 });
  const { publishMany } = app.publisher(Placed, { via });
  await app.start();
  await publishMany(range(4).map((n) => ({ key: "hot", n })));
  await via.advance(999);
  expect(runs).toEqual([]);
  await via.advance(1);
  expect(runs).toEqual([[0, 1, 2, 3], [0, 1], [2, 3], [2], [3]]);
  expect(via.deadLetters()).toMatchObject([{ attempts: 1 }]);
});
