import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { retryAfter } from "wirepact";
import { nonDeliveryOf } from "../../src/transports/port/unsent.ts";
import { gate } from "../support/apps.ts";
import { Desk, isReady, operate, ordered, range, stage, useServer, wireTo } from "./fixtures.ts";

const server = useServer();
const stateOf = (queue) => operate(server().url, (channel) => channel.checkQueue(queue));
const failureOf = (work) => work.catch((error) => error);

test("through a crash and a restart nothing confirmed is lost, and everything resumes", async () => {
  const { subscriber, publisher, started, queue } = stage(server().url);
  const grouped = await subscriber(({ n }, { attempt }) => {
    if (n === -1 && attempt === 1) throw retryAfter(8000);
  });
  const lone = await subscriber(undefined, { group: undefined });
  const shop = await publisher({ timeoutMs: 60_000 });
  const desk = await started("desk", (app, via) => app.serve(Desk, { ask: (note) => note }, { via }));
  const caller = await started("caller", (app, via) => app.client(Desk, { via }));
  const apps = [grouped, lone, shop, desk, caller].map(({ app }) => app);
  await shop.publish({ n: -1 });
  await expect.poll(() => stateOf(`${queue}:retry:8192`)).toMatchObject({ messageCount: 1 });
  const confirmed = [-1];
  let sent = 0;
  for (const end of [server().kill, async () => {}]) {
    const publishing = range(500).map(() => sent++);
    const outcomes = publishing.map((n) => failureOf(shop.publish({ n }).then(() => confirmed.push(n))));
    await outcomes[0];
    await end();
    await server().restart();
    await Promise.all(outcomes);
    for (const app of apps) await expect.poll(isReady(app)).toBe(true);
    expect(await caller.ask({ n: 1 })).toEqual({ n: 1 });
  }
  await shop.publish({ n: sent });
  await expect.poll(() => [...confirmed, sent].filter((n) => !grouped.handled.includes(n))).toEqual([]);
  await expect.poll(() => lone.handled).toContain(sent);
  expect(await stateOf(queue)).toMatchObject({ consumerCount: 1 });
  expect(shop.app.logs.filter(({ message }) => message.startsWith("RabbitMQ")).map(({ level }) => level)).toEqual(
    range(2).flatMap(() => ["warn", "info"]),
  );
}, 180_000);

test("after ten lost connections there is one consumer, and replies arrive", async () => {
  const wire = await wireTo(server().port);
  const { started, exchange } = stage(wire.url);
  const { app, ask } = await started("desk", (app, via) => {
    app.serve(Desk, { ask: (note) => note }, { via });
    return app.client(Desk, { via });
  });
  for (const n of range(10)) {
    wire.cut();
    await expect.poll(isReady(app)).toBe(false);
    const answer = ask({ n });
    wire.mend();
    expect(await answer).toEqual({ n });
  }
  await expect.poll(() => stateOf(`${exchange}:service:desk`)).toMatchObject({ consumerCount: 1 });
});

test("a handler that ends after its channel was replaced acks nothing on the new one", async () => {
  const wire = await wireTo(server().port);
  const { subscriber, publisher } = stage(server().url);
  const stale = gate();
  let runs = 0;
  const first = await subscriber(() => (++runs === 1 ? stale : gate()).opened, { concurrency: 2 }, { url: wire.url });
  await (await publisher()).publish({ n: 1 });
  await expect.poll(() => runs).toBe(1);
  wire.cut();
  wire.mend();
  await expect.poll(() => runs).toBe(2);
  stale.open();
  await expect.poll(() => first.handled).toEqual([1]);
  await first.app.stop({ timeoutMs: 50 });
  const second = await subscriber();
  await expect.poll(() => second.handled).toEqual([1]);
});

test("a failed publish tells whether it may have been sent", async () => {
  const wire = await wireTo(server().port);
  const { subscriber, publisher } = stage(server().url);
  const { handled } = await subscriber();
  const { app, publish } = await publisher({ timeoutMs: 1000 }, { url: wire.url });
  const inFlight = failureOf(publish({ n: 1 }));
  wire.cut();
  expect([(await inFlight).code, nonDeliveryOf(await inFlight)]).toEqual(["timeout", undefined]);
  const late = await failureOf(publish({ n: 2 }));
  const cancelled = await failureOf(publish({ n: 3 }, { signal: AbortSignal.timeout(20) }));
  expect([late, cancelled].map((error) => `${error.code} ${nonDeliveryOf(error)}`)).toEqual([
    "timeout unsent",
    "cancelled unsent",
  ]);
  wire.mend();
  await expect.poll(isReady(app)).toBe(true);
  await publish({ n: 4 });
  await expect.poll(() => handled).toEqual([4]);
});

test("events in flight when a node is lost reach the next in order, with their ids", async () => {
  const wire = await wireTo(server().port);
  const { subscriber, publisher } = stage(server().url);
  const seen: unknown[] = [];
  await subscriber(({ n }, { messageId }) => seen.push([n, messageId]));
  const { publish } = await publisher({}, { url: [wire.url, server().url] });
  // More than may be unconfirmed, so some still wait their turn. Each id is used twice.
  const sent = range(4200).map((n) => [n, `id-${n >> 1}`]);
  wire.freeze();
  const publishing = Promise.all(sent.map(([n, id]) => publish({ n }, { id })));
  wire.cut();
  await publishing;
  await expect.poll(() => seen.length).toBe(sent.length);
  expect(seen).toEqual(sent);
});

test("a call in flight is not sent again when its connection is lost", async () => {
  const wire = await wireTo(server().port);
  const { started } = stage(server().url);
  const asked: number[] = [];
  const answer = (note) => asked.push(note.n) && note;
  await started("desk", (app, via) => app.serve(Desk, { ask: answer }, { via }));
  const { ask } = await started("caller", (app, via) => app.client(Desk, { via }), { url: [wire.url, server().url] });
  const inFlight = failureOf(ask({ n: 1 }));
  wire.cut();
  expect(await inFlight).toMatchObject({ code: "unavailable" });
  await ask({ n: 2 });
  expect(asked).toEqual([2]);
});

test("a silent broker fails readiness and a start on time, and heartbeats replace the connection", async () => {
  const wire = await wireTo(server().port);
  const { subscriber, publisher } = stage(wire.url, { readinessTimeoutMs: 300 });
  const { app, handled } = await subscriber(undefined, {}, { url: `${wire.url}?heartbeat=1` });
  wire.freeze();
  expect(await isReady(app)()).toBe(false);
  await expect.poll(() => app.logs.map(({ level }) => level)).toContain("warn");
  await expect(publisher({}, { connectTimeoutMs: 200 })).rejects.toThrow("connectTimeoutMs");
  wire.cut();
  wire.mend();
  await expect.poll(isReady(app)).toBe(true);
  await (await publisher()).publish({ n: 1 });
  await expect.poll(() => handled).toContain(1);
});

test.each(["freeze", "cut"])("after a %s, stop ends and leaves nothing that keeps the process alive", async (fault) => {
  const wire = await wireTo(server().port);
  const child = spawn(process.execPath, ["--import", "tsx", "test/rabbitmq/lone-app.ts", `${wire.url}?heartbeat=600`]);
  onTestFinished(() => void child.kill());
  let output = "";
  child.stdout.on("data", (text) => {
    output += text;
  });
  await expect.poll(() => output).toBe("started\n");
  wire[fault]();
  child.stdin.end();
  expect(await once(child, "close")).toEqual([0, null]);
  expect(output).toMatch(/not_running|unavailable/);
});

test("a connection that breaks during set-up is made again, and the app is ready only once it consumes", async () => {
  const wire = await wireTo(server().port);
  const { subscriber, publisher, queue } = stage(server().url);
  const { app, handled } = await subscriber(undefined, {}, { url: wire.url });
  const { publish } = await publisher();
  wire.cut();
  await expect.poll(isReady(app)).toBe(false);
  wire.lifetimes.push(1, 3, 5, 6, 7);
  wire.mend();
  await expect.poll(async () => wire.lifetimes.length === 0 && (await isReady(app)())).toBe(true);
  await publish({ n: 1 });
  await expect.poll(() => handled).toContain(1);
  const consumers = async () => (await operate(server().url, (channel) => channel.checkQueue(queue))).consumerCount;
  await expect.poll(consumers).toBe(1);
});

test("under an alarm publishes wait to their timeout, while consuming goes on", async () => {
  const { subscriber, publisher, queue } = stage(server().url);
  const held = gate();
  const { handled } = await subscriber(() => held.opened, {}, { prefetch: 1 });
  const { app, publish, publishMany } = await publisher({ timeoutMs: 1000 });
  await publishMany(range(3).map((n) => ({ n })));
  await server().control("set_vm_memory_high_watermark", "0");
  try {
    await expect.poll(async () => (await failureOf(publish({ n: 3 }))).message).toMatch(/blocking.*not sent/);
    expect(await isReady(app)()).toBe(false);
    held.open();
    await expect.poll(() => handled.slice(0, 3)).toEqual(range(3));
    await expect.poll(() => stateOf(queue)).toMatchObject({ messageCount: 0 });
  } finally {
    await server().control("set_vm_memory_high_watermark", "0.4");
  }
  await expect.poll(isReady(app)).toBe(true);
  await publish({ n: 4 });
  await expect.poll(() => handled).toContain(4);
});

test("an ordered retry may wait longer than the broker's consumer timeout", async () => {
  const settings = "[{consumer_timeout, 2000}, {channel_tick_interval, 100}]";
  await server().control("eval", `application:set_env([{rabbit, ${settings}}]).`);
  const { subscriber, publisher } = stage(server().url, { consumerTimeoutMs: 2000 });
  const { app, began, handled } = await subscriber(
    ({ n }, { attempt }) => {
      if (n === 1 && attempt === 1) throw retryAfter(3000);
    },
    { ...ordered, timeoutMs: 1000 },
  );
  await (await publisher()).publishMany([{ n: 1 }, { n: 2 }]);
  await expect.poll(() => handled).toEqual([1, 2]);
  expect(began).toEqual([1, 1, 2]);
  expect(app.logs.filter(({ level }) => level === "warn")).toEqual([]);
});

test("a handler that ignores its timeout is given up on before the broker's consumer timeout", async () => {
  const settings = "[{consumer_timeout, 8000}, {channel_tick_interval, 100}]";
  await server().control("eval", `application:set_env([{rabbit, ${settings}}]).`);
  const { subscriber, publisher, deadQueue } = stage(server().url, { consumerTimeoutMs: 4000 });
  const { began } = await subscriber(() => gate().opened, { timeoutMs: 100, retry: { maxAttempts: 1 } });
  await (await publisher()).publish({ n: 1 });
  await expect.poll(() => stateOf(deadQueue)).toMatchObject({ messageCount: 1 });
  expect(began).toEqual([1]);
});

test("with a list of nodes, an app passes over those that are down or silent, and moves on from one it loses", async () => {
  const [down, silent, first, second] = await Promise.all(range(4).map(() => wireTo(server().port)));
  down.cut();
  silent.freeze();
  const urls = [down, silent, first, second].map(({ url }) => url);
  const { subscriber, publisher } = stage(urls, { connectTimeoutMs: 1500 });
  const [{ handled }, { app, publish }] = await Promise.all([subscriber(), publisher()]);
  await publish({ n: 1 });
  first.cut();
  await expect.poll(() => app.logs.map(({ level }) => level)).toEqual(["warn", "info"]);
  await publish({ n: 2 });
  await expect.poll(() => handled).toContain(2);
  const wrongPassword = [down.url, second.url.replace(":guest@", ":wrong@"), down.url];
  await expect(publisher({}, { url: wrongPassword })).rejects.toMatchObject({ code: "unauthenticated" });
});
