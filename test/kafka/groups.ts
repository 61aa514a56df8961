import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { kafka } from "wirepact/kafka";
import { gate, recordingLogger } from "../support/apps.ts";
import { releasedLibrary } from "../upgrade/release.ts";
import {
  broker,
  committedBy,
  keyedEvent,
  Note,
  plainEvent,
  range,
  recordsOf,
  rigOf,
  sorted,
  unique,
} from "./fixtures.ts";
import { apiKeys } from "./proxy.ts";

const notes = (length, from = 0) => range(length, from).map((n) => ({ n }));

/** Resolves once the process is inside its handler. */
export async function loneApp({ onTestFinished }, noted) {
  const args = ["--import", "tsx", "test/kafka/lone-app.ts", broker.server.brokers[0], noted.name];
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "ignore"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return child;
}

export function groupScenarios() {
  test.concurrent("the partitions of a killed process go to the next member, with nothing lost", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context)];
    await (await rig.publisher(noted)).publishMany(notes(9));
    (await loneApp(context, noted)).kill("SIGKILL");
    const { handled } = await rig.subscriber(noted, { group: "work" });
    await context.expect.poll(() => sorted(handled)).toEqual(range(9));
  });

  test.concurrent("a new group starts at the beginning, and a private copy at the end", async (context) => {
    const [noted, rig, name] = [plainEvent(), rigOf(context), unique("billing")];
    const { publishMany } = await rig.publisher(noted);
    await publishMany(notes(6));
    const [group, copy] = [await rig.subscriber(noted, { group: "work" }), await rig.subscriber(noted, { name })];
    await publishMany(notes(6, 6));
    await context.expect.poll(() => sorted(group.handled)).toEqual(range(12));
    await context.expect.poll(() => sorted(copy.handled)).toEqual(range(6, 6));
    const privateGroups = async () => [...(await broker.admin.listGroups()).keys()].filter((id) => id.includes(name));
    context.expect(await privateGroups()).toHaveLength(1);
    await copy.app.stop();
    await context.expect.poll(privateGroups).toEqual([]);
  });

  test.concurrent("a commit never passes an unfinished message, whatever has finished after it", async (context) => {
    const [noted, rig, held] = [plainEvent(), rigOf(context, { partitions: 1 }), gate()];
    const first = await rig.subscriber(noted, { group: "work", concurrency: 4 }, ({ n }) => n === 3 && held.opened);
    await (await rig.publisher(noted)).publishMany(notes(10));
    await context.expect.poll(() => first.handled.length).toBe(9);
    await first.app.stop({ timeoutMs: 50 });
    await context.expect.poll(() => committedBy(`billing.work:${noted.name}`)).toBe(3);
    const { handled } = await rig.subscriber(noted, { group: "work" });
    await context.expect.poll(() => handled).toEqual(range(7, 3));
  });

  test.concurrent("keyed messages keep their order under concurrency, though nothing requires it", async (context) => {
    const [noted, rig] = [keyedEvent(), rigOf(context)];
    const { handled } = await rig.subscriber(noted, { concurrency: 8 }, ({ n }) => n % 4 === 0 && sleep(2));
    await (await rig.publisher(noted)).publishMany(range(90).map((n) => ({ n, key: `key-${n % 9}` })));
    await context.expect.poll(() => handled.length).toBe(90);
    const byKey = (list) => range(9).map((key) => list.filter((n) => n % 9 === key));
    context.expect(byKey(handled)).toEqual(byKey(range(90)));
  });

  test.concurrent("a member that joins during a backlog takes its share, and none is skipped or repeated", async (context) => {
    const [noted, rig, all] = [keyedEvent(), rigOf(context), []];
    await (await rig.publisher(noted)).publishMany(range(3000).map((n) => ({ n, key: `key-${n % 10}` })));
    let second: { handled: number[] } | undefined;
    await rig.subscriber(noted, { group: "work" }, async ({ n }) => {
      if (!second?.handled.length) await sleep(20);
      all.push(n);
    });
    await context.expect.poll(() => all.length).toBeGreaterThan(0);
    second = await rig.subscriber(noted, { group: "work" }, ({ n }) => all.push(n));
    await context.expect.poll(() => all.length).toBeGreaterThanOrEqual(3000);
    const byKey = (list) => range(10).map((key) => list.filter((n) => n % 10 === key));
    context.expect(byKey(all)).toEqual(byKey(range(3000)));
    context.expect(second.handled.length).toBeGreaterThan(0);
  });

  test.concurrent("a released replica shares a group with this one, which takes over at its offsets", async (context) => {
    const [noted, rig, all] = [keyedEvent(), rigOf(context), []];
    const released = await import(releasedLibrary());
    const old = released.createApp({ name: "billing", logger: recordingLogger() });
    context.onTestFinished(() => old.stop());
    const via = released.kafka({ brokers: broker.server.brokers, partitions: 3 });
    const oldNoted = released.event(noted.name, Note, { partitionKey: ({ n }) => `k${n}` });
    const oldShop = old.publisher(oldNoted, { via });
    old.subscribe(oldNoted, ({ n }) => void all.push(n), { via, group: "work" });
    await old.start();
    const { handled } = await rig.subscriber(noted, { group: "work" }, ({ n }) => all.push(n));
    const { publishMany } = await rig.publisher(noted);
    let sent = 0;
    const round = async () => {
      const before = [handled.length, all.length - handled.length];
      await oldShop.publishMany(notes(20, sent));
      await publishMany(notes(20, sent + 20));
      sent += 40;
      await context.expect.poll(() => all.length).toBe(sent);
      return handled.length > before[0] && all.length - handled.length > before[1];
    };
    await context.expect.poll(round).toBe(true);
    await old.stop();
    await publishMany(notes(20, sent));
    await context.expect.poll(() => sorted(all)).toEqual(range(sent + 20));
  });

  test.concurrent("a handler that outlasts the session keeps its partition, through a rebalance too", async (context) => {
    const [noted, name, held] = [plainEvent(), unique("billing"), gate()];
    const rig = rigOf(context, { ...broker.proxy.options, partitions: 1, sessionTimeoutMs: 4000 });
    let beats = 0;
    broker.proxy.rules.set(name, (api) => void (api === apiKeys.heartbeat && beats++));
    const first = await rig.subscriber(noted, { name, group: "work" }, () => held.opened);
    await (await rig.publisher(noted)).publishMany(notes(2));
    await context.expect.poll(() => first.began).toEqual([0]);
    const second = await rig.subscriber(noted, { name, group: "work" });
    beats = 0;
    await context.expect.poll(() => beats).toBeGreaterThan(20);
    held.open();
    await context.expect.poll(() => first.handled).toEqual([0, 1]);
    context.expect([first.began, second.began]).toEqual([[0, 1], []]);
  });

  test.concurrent("a member whose heartbeats fail is not ready, loses its partitions, and comes back", async (context) => {
    const [noted, name] = [plainEvent(), unique("billing")];
    const rig = rigOf(context, { ...broker.proxy.options, partitions: 1, sessionTimeoutMs: 3000 });
    const signals = [];
    const { app, handled } = await rig.subscriber(noted, { name, group: "work" }, (_, { signal }) =>
      signals.push(signal) === 1 ? new Promise(() => {}) : undefined,
    );
    await (await rig.publisher(noted)).publish({ n: 1 });
    await context.expect.poll(() => signals.length).toBe(1);
    broker.proxy.rules.set(name, (api) => (api === apiKeys.heartbeat ? "cut" : undefined));
    await context.expect.poll(async () => (await app.readiness()).ready).toBe(false);
    const group = `${name}.work:${noted.name}`;
    await context.expect.poll(async () => (await broker.admin.listGroups()).get(group).state).toMatch(/empty/i);
    broker.proxy.rules.delete(name);
    await context.expect.poll(() => handled).toEqual([1]);
    context.expect(signals[0].aborted).toBe(true);
    await context.expect.poll(async () => (await app.readiness()).ready).toBe(true);
  });

  test.concurrent("while its offsets cannot be fetched a group waits, and then resumes where it was", async (context) => {
    const [noted, rig, name] = [plainEvent(), rigOf(context, broker.proxy.options), unique("billing")];
    const first = await rig.subscriber(noted, { name, group: "work" });
    const { publishMany } = await rig.publisher(noted);
    await publishMany(notes(6));
    await context.expect.poll(() => first.handled.length).toBe(6);
    await first.app.stop();
    await publishMany(notes(6, 6));
    let tries = 0;
    broker.proxy.rules.set(name, (api) => (api === apiKeys.offsetFetch && ++tries <= 3 ? "cut" : undefined));
    const { handled } = await rig.subscriber(noted, { name, group: "work" });
    await context.expect.poll(() => sorted(handled)).toEqual(range(6, 6));
    context.expect(tries).toBeGreaterThan(3);
  });

  test.concurrent("a message that waits to be retried holds no worker, and a restart keeps its count", async (context) => {
    const [noted, rig, attempts] = [plainEvent(), rigOf(context, { partitions: 1 }), []];
    const settings = { group: "work", retry: { initialDelayMs: 300_000 } };
    const failFirst = ({ n }, { attempt }) =>
      n === 0 && attempts.push(attempt) && Promise.reject(new Error("Not yet."));
    const first = await rig.subscriber(noted, settings, failFirst);
    await (await rig.publisher(noted)).publishMany(notes(2));
    await context.expect.poll(() => first.handled).toEqual([1]);
    await first.app.stop();
    await rig.subscriber(noted, settings, failFirst);
    await context.expect.poll(() => attempts).toEqual([1, 2]);
  });

  test.concurrent("a backlog beyond the buffer pauses its partition, and resumes", async (context) => {
    const [noted, rig, held] = [keyedEvent(), rigOf(context), gate()];
    const { handled } = await rig.subscriber(noted, { concurrency: 3 }, ({ key }) => key === "slow" && held.opened);
    const { publishMany } = await rig.publisher(noted);
    await publishMany(range(60).map((n) => ({ n, key: "slow", load: "x".repeat(100_000) })));
    await publishMany(notes(20, 60));
    await context.expect.poll(() => handled.length).toBeGreaterThan(0);
    held.open();
    await context.expect.poll(() => sorted(handled)).toEqual(range(80));
  });

  test.concurrent("one group name on two events reads both", async (context) => {
    const [one, two, rig] = [plainEvent(), plainEvent(), rigOf(context)];
    const readers = [await rig.subscriber(one, { group: "work" }), await rig.subscriber(two, { group: "work" })];
    await (await rig.publisher(one)).publishMany(notes(6));
    await (await rig.publisher(two)).publishMany(notes(6, 6));
    await context.expect.poll(() => readers.map(({ handled }) => sorted(handled))).toEqual([range(6), range(6, 6)]);
  });

  test.concurrent("a group whose next records have expired goes on from the oldest, and says so", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { partitions: 1 })];
    const first = await rig.subscriber(noted, { group: "work" });
    const { publishMany } = await rig.publisher(noted);
    await publishMany(notes(1));
    await context.expect.poll(() => first.handled).toEqual([0]);
    await first.app.stop();
    await publishMany(notes(5, 1));
    await broker.admin.deleteRecords({ topics: [{ name: noted.name, partitions: [{ partition: 0, offset: 4n }] }] });
    const { handled, logs } = await rig.subscriber(noted, { group: "work" });
    await context.expect.poll(() => handled).toEqual([4, 5]);
    context.expect(logs).toContainEqual(context.expect.objectContaining({ level: "warn", from: 1, to: 4 }));
  });

  test.concurrent("a new group starts at the oldest record that is left, and warns of nothing", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { partitions: 1 })];
    await (await rig.publisher(noted)).publishMany(notes(6));
    await broker.admin.deleteRecords({ topics: [{ name: noted.name, partitions: [{ partition: 0, offset: 4n }] }] });
    const { handled, logs } = await rig.subscriber(noted, { group: "work" });
    await context.expect.poll(() => handled).toEqual([4, 5]);
    context.expect(logs.filter(({ message }) => message.includes("oldest"))).toEqual([]);
  });

  test.concurrent("an intake gets batches in order, again if it rejects, and its refusals die", async (context) => {
    const [noted, rig, batches] = [plainEvent(), rigOf(context, { partitions: 1 }), []];
    await (await rig.publisher(noted)).publishMany(notes(1500));
    const take = async (messages) => {
      const batch = messages.map(({ body }) => JSON.parse(body).n);
      if (batches.push(batch) === 1) throw new Error("The store is away.");
      return batch.map((n) => (n === 5 ? "Not wanted." : undefined));
    };
    const link = await openIntake(context, noted, take);
    await link.listen();
    await context.expect.poll(() => committedBy(`inbox:${noted.name}`)).toBe(1500);
    context.expect(batches).toEqual([range(1000), range(1000), range(500, 1000)]);
    const letter = { payload: '{"n":5}', headers: { "wirepact-reason": "Not wanted." } };
    context.expect(await recordsOf(`wirepact.dead.${noted.name}`)).toMatchObject([letter]);
  });

  test.concurrent("a member whose intake was failing is ready again once another has its partition", async (context) => {
    const [noted, app] = [plainEvent(), unique("billing")];
    await (await rigOf(context, { partitions: 1 }).publisher(noted)).publish({ n: 1 });
    const refuse = () => Promise.reject(new Error("The store is away."));
    const first = await openIntake(context, noted, refuse, app);
    await first.listen();
    await context.expect.poll(() => first.readiness()).toMatchObject({ detail: "The store is away." });
    broker.proxy.rules.set(app, () => "cut");
    await (await openIntake(context, noted, async () => [undefined])).listen();
    await context.expect.poll(() => committedBy(`inbox:${noted.name}`)).toBe(1);
    broker.proxy.rules.delete(app);
    await context.expect.poll(() => first.readiness()).toEqual({ state: "ready" });
  });

  test.concurrent("a link that is stopped while it subscribes takes no partitions", async (context) => {
    const [app, asked] = [unique("billing"), new Set()];
    broker.proxy.rules.set(app, (key) => void asked.add(key));
    const link = await openIntake(context, plainEvent(), async () => [], app);
    await Promise.all([link.listen(), link.drain(AbortSignal.timeout(2000))]);
    context.expect(asked).toContain(apiKeys.metadata);
    context.expect(asked).not.toContain(apiKeys.heartbeat);
  });
}

/** A link as the outbox makes one, through the proxy. */
async function openIntake({ onTestFinished }, noted, take, app = "billing") {
  const intake = { pool: "inbox", channels: [noted.name], retired: [], take };
  const nothing = { channels: [], consumers: [], served: [], called: [], codecs: [] };
  const via = kafka({ brokers: broker.proxy.options.brokers, sessionTimeoutMs: 3000 });
  const link = via.link({ ...nothing, app, logger: recordingLogger(), workers: true, intake });
  onTestFinished(() => link.close(AbortSignal.timeout(2000)));
  await link.open();
  return link;
}
