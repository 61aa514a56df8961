import { expect, test } from "vitest";
import { event } from "wirepact";
import { memory } from "wirepact/memory";
import { z } from "zod";
import { refusal } from "../core/fixtures.ts";
import { gate, testApp } from "../support/apps.ts";
import { desk, deskClient, range } from "./fixtures.ts";

const Said = event("said", z.any());

async function listener(via, { name = "listener", handler = () => {}, ...settings } = {}) {
  const [app, heard] = [testApp(name), []];
  app.subscribe(Said, (data) => heard.push(data) && handler(data), { via, ...settings });
  await app.start();
  return { app, heard };
}

async function speaker(via, settings = {}) {
  const app = testApp("speaker");
  const publisher = app.publisher(Said, { via, ...settings });
  await app.start();
  return { app, ...publisher };
}

test("every subscriber and group sees one order, whoever publishes, and a group's members take turns", async () => {
  const via = memory({ capacity: 3 });
  const [first, second] = [await listener(via), await listener(via, { handler: async () => {} })];
  const members = [await listener(via, { group: "work" }), await listener(via, { group: "work" })];
  const speakers = [await speaker(via), await speaker(via)];
  await Promise.all(range(100).map((n) => speakers[n % 2].publish(n)));
  await expect.poll(() => [first.heard, second.heard]).toEqual([range(100), range(100)]);
  await expect.poll(() => members.flatMap(({ heard }) => heard).sort((a, b) => a - b)).toEqual(range(100));
  // A busy member is passed over, so turns are strict only while both are free.
  for (const { heard } of members) heard.length = 0;
  for (const n of range(6)) {
    await speakers[0].publish(n);
    await expect.poll(() => members.flatMap(({ heard }) => heard)).toHaveLength(n + 1);
  }
  expect(members.map(({ heard }) => heard.join()).sort()).toEqual(["0,2,4", "1,3,5"]);
});

test("two memory() values are apart, and an event that nobody hears is not kept", async () => {
  const [via, other] = [memory(), memory()];
  const [{ publish }, stranger] = [await speaker(via), await listener(other)];
  await publish("early");
  const { heard } = await listener(via);
  await publish("late");
  await expect.poll(() => heard).toEqual(["late"]);
  expect(stranger.heard).toEqual([]);
});

test.each([
  [2, { capacity: 2 }],
  [1024, {}],
])("a queue holds %i messages, and a publish that gives up waiting sends nothing", async (capacity, options) => {
  const [via, held] = [memory(options), gate()];
  const { heard } = await listener(via, { handler: () => held.opened });
  const [patient, hasty] = [await speaker(via), await speaker(via, { timeoutMs: 20 })];
  await patient.publishMany(range(capacity + 1));
  await expect(hasty.publish("late")).rejects.toEqual(refusal("timeout", "had no room"));
  await expect(patient.publish("bored", { signal: AbortSignal.timeout(10) })).rejects.toEqual(refusal("cancelled"));
  const waiting = patient.publish("last");
  held.open();
  await waiting;
  await expect.poll(() => heard).toEqual([...range(capacity + 1), "last"]);
});

test("a waiting publish fails when its own app stops, and goes on when the full subscriber's does", async () => {
  const via = memory({ capacity: 1 });
  const [stuck, free] = [await listener(via, { handler: () => new Promise(() => {}) }), await listener(via)];
  const [leaving, staying] = [await speaker(via), await speaker(via)];
  await staying.publishMany([0, 1]);
  const waiting = Promise.allSettled([leaving.publish("lost"), staying.publish(2)]);
  await leaving.app.stop();
  await stuck.app.stop({ timeoutMs: 10 });
  expect(await waiting).toMatchObject([{ reason: { code: "not_running" } }, { status: "fulfilled" }]);
  await expect.poll(() => free.heard).toEqual([0, 1, 2]);
  expect(stuck.app.logs).toMatchObject([{ level: "warn", channel: "said", count: 1 }]);
});

test("stop works off what is already queued", async () => {
  const [via, held] = [memory(), gate()];
  const { app, heard } = await listener(via, { handler: () => held.opened });
  await (await speaker(via)).publishMany(range(10));
  const stopped = app.stop();
  held.open();
  await stopped;
  expect(heard).toEqual(range(10));
});

test("a handler that feeds itself does not starve timers", async () => {
  const via = memory();
  const { publish } = await speaker(via);
  let hasFired = false;
  const { heard } = await listener(via, { handler: (n) => hasFired || n > 500_000 || publish(n + 1) });
  setTimeout(() => {
    hasFired = true;
  });
  await publish(0);
  await expect.poll(() => hasFired).toBe(true);
  expect(heard.length).toBeLessThan(500_000);
});

test("values are copied for each receiver, and one that no wire could carry is refused", async () => {
  const via = memory();
  const [first, second, { publish }, { ask }] = [
    await listener(via),
    await listener(via),
    await speaker(via),
    await desk({}, { via }),
  ];
  const value = { list: [1] };
  const sent = publish(value);
  value.list.push(2);
  await sent;
  await expect.poll(() => [first.heard, second.heard]).toEqual([[{ list: [1] }], [{ list: [1] }]]);
  expect(first.heard[0]).not.toBe(second.heard[0]);
  expect(await ask(value)).not.toBe(value);
  await expect(publish(new Map())).rejects.toEqual(refusal("invalid_data"));
  await expect(ask(new Map())).rejects.toEqual(refusal("invalid_data"));
});

test("serialize: false passes the values themselves", async () => {
  const [via, value] = [memory({ serialize: false }), new Map()];
  const [{ heard }, { publish }, { ask, watch }] = [await listener(via), await speaker(via), await desk({}, { via })];
  await publish(value);
  await expect.poll(() => heard[0]).toBe(value);
  expect(await ask(value)).toBe(value);
  expect((await watch([value]).next()).value).toBe(value);
});

test("a call that nobody serves is unavailable at once, and limits are checked and named", async () => {
  const via = memory({ maxMessageBytes: 100 });
  await expect((await deskClient(via)).ask()).rejects.toEqual(refusal("unavailable", "same memory()"));
  await expect((await speaker(via)).publish("x".repeat(99))).rejects.toEqual(refusal("too_large", "maxMessageBytes"));
  expect(() => memory({ capacity: 0 })).toThrow(refusal("invalid_config", "capacity"));
});

test("a publish that is given a controller in place of its signal is refused, and not delivered", async () => {
  const via = memory();
  const [{ heard }, { publish }] = [await listener(via), await speaker(via)];
  const refused = publish(1, { signal: new AbortController() });
  await expect(refused).rejects.toEqual(refusal("invalid_argument", "not an AbortSignal"));
  await publish(2);
  await expect.poll(() => heard).toEqual([2]);
});
