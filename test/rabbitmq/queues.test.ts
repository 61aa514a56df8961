import { setImmediate } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { permanent, retryAfter } from "wirepact";
import { gate, recordingLogger } from "../support/apps.ts";
import { releasedLibrary } from "../upgrade/release.ts";
import { firstIn, Note, operate, ordered, range, stage, useServer } from "./fixtures.ts";

const server = useServer();
const broker = (work) => operate(server().url, work);
const lengthOf = (queue) => async () => (await broker((channel) => channel.checkQueue(queue))).messageCount;
const warningsOf = ({ app }) => app.logs.filter(({ level }) => level === "warn");

test("new queues are quorum queues, with a delivery limit that is never reached", async () => {
  const { subscriber, queue, deadQueue } = stage(server().url);
  expect(warningsOf(await subscriber())).toEqual([]);
  const wanted = { arguments: { "x-queue-type": "quorum", "x-delivery-limit": 2 ** 31 - 1 } };
  for (const name of [queue, deadQueue]) {
    await broker((channel) => channel.checkQueue(name).then(() => channel.assertQueue(name, wanted)));
  }
});

test("an operator's own queue is used as it is with a warning, unless order is required", async () => {
  const { subscriber, publisher, queue } = stage(server().url);
  await broker((channel) => channel.assertQueue(queue, { maxLength: 1000 }));
  await expect(subscriber(undefined, ordered)).rejects.toMatchObject({ code: "invalid_config" });
  const billing = await subscriber();
  await (await publisher()).publish({ n: 1 });
  await expect.poll(() => billing.handled).toEqual([1]);
  expect(warningsOf(billing)).toMatchObject([{ queue, message: expect.stringContaining("x-max-length") }]);
});

test("an ordered message keeps its place through more than twenty deliveries", async () => {
  const { subscriber, publisher } = stage(server().url);
  const handler = ({ n }, { attempt }) => {
    if (n === 0 && attempt < 25) throw retryAfter(0);
  };
  const { handled } = await subscriber(handler, { ...ordered, retry: { maxAttempts: 25 } });
  await (await publisher()).publishMany(range(3).map((n) => ({ n })));
  await expect.poll(() => handled).toEqual(range(3));
});

test("retries and dead letters outlive an idle-queue policy and a delivery limit, across a restart", async () => {
  const { subscriber, publisher, exchange, queue, deadQueue } = stage(server().url);
  const handler = ({ n }, { attempt }) => {
    if (attempt === 1) throw n === 1 ? retryAfter(20_000) : permanent(new Error("Never."));
  };
  const first = await subscriber(handler);
  await (await publisher()).publishMany([{ n: 1 }, { n: 2 }]);
  await expect.poll(lengthOf(`${queue}:retry:32768`)).toBe(1);
  await first.app.stop();
  const { handled } = await subscriber(handler);
  await broker((channel) => channel.assertQueue(`${exchange}:unused`, { arguments: { "x-queue-type": "quorum" } }));
  await server().control("set_policy", exchange, `^${exchange}`, '{"expires":5000,"delivery-limit":3}');
  await expect.poll(lengthOf(deadQueue)).toBe(1);
  await expect.poll(() => lengthOf(`${exchange}:unused`)().catch(({ code }) => code), { interval: 500 }).toBe(404);
  await expect.poll(() => handled).toEqual([1]);
  const { content, properties } = await firstIn(server().url, deadQueue);
  expect([String(content), properties.headers["wirepact-reason"]]).toEqual(['{"n":2}', "Never."]);
}, 120_000);

test("clean restarts in the middle of a backlog lose and repeat nothing", async () => {
  const { subscriber, publisher } = stage(server().url);
  await (await subscriber()).app.stop();
  await (await publisher()).publishMany(range(600).map((n) => ({ n })));
  const handled = [];
  for (const _ of range(5)) {
    const [started, stopped] = [gate(), gate()];
    let count = 0;
    const { app } = await subscriber(async ({ n }) => {
      await started.opened;
      await setImmediate();
      handled.push(n);
      if (++count === 10) stopped.open(app.stop());
    });
    started.open();
    await stopped.opened;
  }
  await subscriber(({ n }) => void handled.push(n));
  await expect.poll(() => handled.toSorted((a, b) => a - b)).toEqual(range(600));
});

describe("beside the released version", () => {
  const failOnce = (_, { attempt }) => {
    if (attempt === 1) throw new Error("Not now.");
  };
  const retry = { initialDelayMs: 1 };

  async function released(exchange, options = {}, settings = {}) {
    const { createApp, event, rabbitmq } = await import(releasedLibrary());
    const app = createApp({ name: "billing", logger: recordingLogger() });
    onTestFinished(() => app.stop({ timeoutMs: 500 }));
    const [via, Noted, handled] = [rabbitmq({ url: server().url, exchange, ...options }), event("noted", Note), []];
    const handle = (note, ctx) => failOnce(note, ctx) ?? void handled.push(note.n);
    app.subscribe(Noted, handle, { via, group: "work", retry, ...settings });
    const { publishMany } = app.publisher(Noted, { via });
    await app.start();
    return { handled, publishMany };
  }

  async function expectToShare(old, current, shop) {
    await old.publishMany(range(20).map((n) => ({ n })));
    await shop.publishMany(range(20).map((n) => ({ n: 20 + n })));
    await expect.poll(() => [...old.handled, ...current.handled].sort((a, b) => a - b)).toEqual(range(40));
  }

  test.each([{}, ordered])("its classic queues are shared, with one warning each, with %o", async (settings) => {
    const { subscriber, publisher, exchange, queue, deadQueue } = stage(server().url);
    const old = await released(exchange, {}, settings);
    const current = await subscriber(failOnce, { retry, ...settings });
    expect(warningsOf(current).map((line) => line.queue)).toEqual([deadQueue, queue]);
    await expectToShare(old, current, await publisher());
  });

  test("it joins a new quorum queue only with that queueType", async () => {
    const { subscriber, publisher, exchange } = stage(server().url);
    const current = await subscriber(failOnce, { retry });
    await expect(released(exchange)).rejects.toMatchObject({ code: "invalid_config" });
    const old = await released(exchange, { queueType: "quorum" });
    await expectToShare(old, current, await publisher());
    expect([old, current].map(({ handled }) => handled.length > 0)).toEqual([true, true]);
  });
});
