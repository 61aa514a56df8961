import { Producer, stringSerializers } from "@platformatic/kafka";
import { test } from "vitest";
import { permanent } from "wirepact";
import {
  broker,
  committedBy,
  kcat,
  keyedEvent,
  plainEvent,
  range,
  recordsOf,
  rigOf,
  sorted,
  topicsLike,
  unique,
} from "./fixtures.ts";
import { apiKeys } from "./proxy.ts";

const lines = (notes) => notes.map((note) => `${JSON.stringify(note)}\n`).join("");

export function recordScenarios() {
  test.concurrent("kcat reads an event as JSON, with its key and headers", async (context) => {
    const noted = keyedEvent();
    const { publish } = await rigOf(context).publisher(noted);
    await publish({ n: 1, key: "Zoë" }, { id: "order 7", headers: { "X-Team": "blue" } });
    context.expect(await recordsOf(noted.name)).toMatchObject([
      {
        key: "Zoë",
        payload: '{"n":1,"key":"Zoë"}',
        headers: { "content-type": "application/json", "wirepact-id": "order 7", "x-team": "blue" },
      },
    ]);
  });

  test.concurrent("plain JSON from kcat reaches every group, under one id", async (context) => {
    const [noted, rig, seen] = [plainEvent(), rigOf(context), []];
    for (const group of ["one", "two"])
      await rig.subscriber(noted, { group }, (note, ctx) => seen.push([note, ctx.headers, ctx.messageId]));
    await kcat(
      ["-P", "-t", noted.name, "-H", "X-Team=blue", "-H", "Content-Type=text/plain; charset=UTF-8"],
      '{"n":1}',
    );
    await context.expect.poll(() => seen.length).toBe(2);
    context.expect(seen[0]).toEqual([{ n: 1 }, { "x-team": "blue" }, context.expect.stringMatching(/:\d:0$/)]);
    context.expect(seen[1]).toEqual(seen[0]);
  });

  test.concurrent.for(["gzip", "snappy", "lz4"])(
    "batches that kcat compresses with %s are read",
    async (codec, context) => {
      const noted = plainEvent();
      const { handled } = await rigOf(context).subscriber(noted);
      await kcat(
        ["-P", "-t", noted.name, "-p", "0", "-z", codec],
        lines(range(200).map((n) => ({ n, load: "x".repeat(500) }))),
      );
      await context.expect.poll(() => handled).toEqual(range(200));
    },
  );

  test.concurrent.for([3, 7])(
    "of %i partitions, a key gets the one that Java's hash picks",
    async (partitions, context) => {
      const noted = keyedEvent();
      const keys = range(60).map((n) => `${"Zoë🦆".repeat(n % 3)}${"k".repeat(n % 5)}${n}`);
      const { publishMany } = await rigOf(context, { partitions }).publisher(noted);
      await publishMany(keys.map((key, n) => ({ n, key })));
      const foreign = keys.map((key) => `${key}|foreign\n`).join("");
      await kcat(["-P", "-t", noted.name, "-K", "|", "-X", "partitioner=murmur2_random"], foreign);
      const records = await recordsOf(noted.name);
      const placesOf = (isForeign) =>
        new Map(
          records.filter((own) => (own.payload === "foreign") === isForeign).map((own) => [own.key, own.partition]),
        );
      context.expect(placesOf(false)).toEqual(placesOf(true));
      context.expect(new Set(placesOf(false).values()).size).toBe(partitions);
    },
  );

  test.concurrent.for(["gzip", "snappy", "lz4"])(
    "batches that Java compresses with %s are read",
    async (value, context) => {
      const [noted, rig] = [plainEvent(), rigOf(context)];
      await broker.admin.createTopics({ topics: [noted.name], configs: [{ name: "compression.type", value }] });
      const { handled } = await rig.subscriber(noted);
      await (await rig.publisher(noted)).publishMany(range(400).map((n) => ({ n, load: "x".repeat(500) })));
      await context.expect.poll(() => handled).toEqual(range(400));
    },
  );

  test.concurrent("what another producer rolled back is not delivered", async (context) => {
    const noted = plainEvent();
    const rig = rigOf(context, { partitions: 1 });
    const { handled } = await rig.subscriber(noted);
    const options = {
      clientId: "other",
      bootstrapBrokers: broker.server.brokers,
      serializers: stringSerializers,
      idempotent: true,
      retries: 100,
      retryDelay: 100,
    };
    const producer = new Producer({ ...options, transactionalId: unique("other") });
    context.onTestFinished(() => producer.close());
    for (const [n, ending] of ["commit", "abort", "abort", "commit"].entries()) {
      const transaction = await producer.beginTransaction();
      await transaction.send({ messages: [{ topic: noted.name, value: JSON.stringify({ n }) }] });
      await transaction[ending]();
    }
    await context.expect.poll(() => handled).toEqual([0, 3]);
    // A transaction that wrote nothing still leaves its end in the log.
    const idle = new Producer({ ...options, transactionalId: unique("idle") });
    context.onTestFinished(() => idle.close());
    const empty = await idle.beginTransaction();
    await empty.addPartitions(await idle.metadata({ topics: [noted.name] }), [{ topic: noted.name, partition: 0 }]);
    await empty.abort();
    await (await rig.publisher(noted)).publish({ n: 4 });
    await context.expect.poll(() => handled).toEqual([0, 3, 4]);
    // A new group gets all of that in one response.
    const late = await rig.subscriber(noted, { group: "late" });
    await context.expect.poll(() => late.handled).toEqual([0, 3, 4]);
  });

  test.concurrent("a record that does not decode becomes a dead letter as it was, and the next runs", async (context) => {
    const noted = plainEvent();
    const { handled, logs } = await rigOf(context, { partitions: 1 }).subscriber(noted, { group: "work" });
    await kcat(["-P", "-t", noted.name, "-K", "|", "-Z", "-H", "From=kcat"], 'a|{broken\na|\na|{"n":1}\n');
    await context.expect.poll(() => handled).toEqual([1]);
    const headers = { From: "kcat", "wirepact-channel": noted.name, "wirepact-pool": "billing.work" };
    context.expect(await recordsOf(`wirepact.dead.${noted.name}`)).toMatchObject([
      { key: "a", payload: "{broken", headers: { ...headers, "wirepact-offset": "0", "wirepact-attempt": "1" } },
      { key: "a", payload: null, headers: { ...headers, "wirepact-offset": "1", "wirepact-attempt": "1" } },
    ]);
    const failures = logs.map(({ message }) => message).filter((line) => line.startsWith("A handler failed"));
    context.expect(failures).toEqual(range(2).map(() => "A handler failed for the last time."));
  });

  test.concurrent("the dead letter of JSON that was labelled as text can be replayed", async (context) => {
    const [noted, rig, ids] = [plainEvent(), rigOf(context, { partitions: 1 }), []];
    const group = `billing.work:${noted.name}`;
    const { handled } = await rig.subscriber(noted, { group: "work", retry: { maxAttempts: 1 } }, (_note, ctx) => {
      if (ids.push(ctx.messageId) === 1) throw new Error("Not yet.");
    });
    await kcat(["-P", "-t", noted.name, "-H", "Content-Type=text/plain"], '{"n":1}');
    await context.expect.poll(() => committedBy(group)).toBe(1);
    const [{ headers, payload }] = await recordsOf(`wirepact.dead.${noted.name}`);
    const flags = Object.entries(headers).flatMap(([name, value]) => ["-H", `${name}=${value}`]);
    await kcat(["-P", "-t", noted.name, ...flags], payload);
    await context.expect.poll(() => committedBy(group)).toBe(2);
    context.expect(handled).toEqual([1]);
    context.expect(ids[1]).toBe(ids[0]);
  });

  test.concurrent("a member whose dead letter was stuck is ready again once another has its partition", async (context) => {
    const [noted, name] = [plainEvent(), unique("billing")];
    const [dead, rig] = [`wirepact.dead.${noted.name}`, rigOf(context, { partitions: 1 })];
    const { publish } = await rig.publisher(noted);
    await broker.admin.createTopics({ topics: [dead] });
    await context.expect.poll(() => topicsLike(dead)).toHaveLength(1);
    const options = { brokers: broker.proxy.options.brokers, sessionTimeoutMs: 3000, createTopics: false };
    const first = await rig.subscriber(noted, { name, group: "work", options }, () => {
      throw permanent(new Error("Never."));
    });
    const readiness = async () => (await first.app.readiness()).transports[0];
    await broker.admin.deleteTopics({ topics: [dead] });
    await context.expect.poll(() => topicsLike(dead)).toEqual([]);
    await publish({ n: 1 });
    await context.expect.poll(readiness).toMatchObject({ detail: context.expect.stringContaining(dead) });
    broker.proxy.rules.set(name, () => "cut");
    const second = await rig.subscriber(noted, { name, group: "work" });
    await context.expect.poll(() => second.handled).toEqual([1]);
    await broker.admin.deleteTopics({ topics: [dead] });
    broker.proxy.rules.delete(name);
    await context.expect.poll(readiness).toMatchObject({ state: "ready" });
  });

  test.concurrent("a dead letter too large for its topic points to the record", async (context) => {
    const noted = plainEvent();
    const configs = [{ name: "max.message.bytes", value: "2000" }];
    await broker.admin.createTopics({ topics: [`wirepact.dead.${noted.name}`], configs });
    const rig = rigOf(context, { partitions: 1 });
    await rig.subscriber(noted, { group: "work" }, () => Promise.reject(permanent(new Error("Never."))));
    await (await rig.publisher(noted)).publish({ n: 1, load: "x".repeat(5000) }, { id: "big" });
    await context.expect.poll(() => committedBy(`billing.work:${noted.name}`)).toBe(1);
    const headers = { "wirepact-id": "big", "wirepact-omitted": "true", "wirepact-offset": "0" };
    context.expect(await recordsOf(`wirepact.dead.${noted.name}`)).toMatchObject([{ payload: null, headers }]);
  });

  test.concurrent("an offset moves past a failed record only once its dead letter is confirmed", async (context) => {
    const [noted, rig, name] = [plainEvent(), rigOf(context, { partitions: 1 }), unique("billing")];
    let [isRefusing, beats] = [true, 0];
    const retry = { maxAttempts: 2, initialDelayMs: 1 };
    broker.proxy.rules.set(name, (api) => {
      if (api === apiKeys.heartbeat) beats++;
      return api === apiKeys.produce && isRefusing ? "cut" : undefined;
    });
    const { began } = await rig.subscriber(noted, { name, group: "work", retry, options: broker.proxy.options }, () => {
      throw new Error("Not today.");
    });
    await (await rig.publisher(noted)).publish({ n: 1 });
    await context.expect.poll(() => began).toEqual([1, 1]);
    beats = 0;
    await context.expect.poll(() => beats).toBeGreaterThan(1);
    context.expect(await committedBy(`${name}.work:${noted.name}`)).toBe(0);
    isRefusing = false;
    await context.expect.poll(() => committedBy(`${name}.work:${noted.name}`)).toBe(1);
    const headers = { "wirepact-attempt": "2", "wirepact-reason": context.expect.stringContaining("Not today.") };
    context.expect(await recordsOf(`wirepact.dead.${noted.name}`)).toMatchObject([{ headers }]);
  });

  test.concurrent("the publishes of one tick share a request, which asks for all replicas", async (context) => {
    const [noted, name, acks] = [keyedEvent(), unique("shop"), []];
    broker.proxy.rules.set(name, (api, request) => {
      if (api === apiKeys.produce) acks.push(request.readInt16BE(16 + name.length));
    });
    const { publish } = await rigOf(context, broker.proxy.options).publisher(noted, { name });
    // A new partition may refuse its first batch.
    await Promise.all(range(20).map((n) => publish({ n })));
    acks.length = 0;
    await Promise.all(range(200).map((n) => publish({ n })));
    context.expect(acks).toEqual([-1]);
  });

  test.concurrent("a batch whose answer is lost is sent again, and appended once, in order", async (context) => {
    const [noted, name] = [plainEvent(), unique("shop")];
    let requests = 0;
    broker.proxy.rules.set(name, (api) =>
      api === apiKeys.produce && ++requests % 2 === 1 ? "lose-answer" : undefined,
    );
    const { publishMany } = await rigOf(context, broker.proxy.options).publisher(noted, { name, partitions: 1 });
    for (const from of [0, 10, 20]) await publishMany(range(10, from).map((n) => ({ n })));
    context.expect(requests).toBeGreaterThanOrEqual(6);
    context.expect((await recordsOf(noted.name)).map(({ payload }) => JSON.parse(payload).n)).toEqual(range(30));
  });

  test.concurrent("a publish that gives up unconfirmed does not make the next look like a repeat", async (context) => {
    const [noted, name] = [plainEvent(), unique("shop")];
    const { publish } = await rigOf(context, broker.proxy.options).publisher(noted, { name, partitions: 1 });
    const controller = new AbortController();
    let requests = 0;
    broker.proxy.rules.set(name, (api) => {
      if (api !== apiKeys.produce) return undefined;
      if (++requests === 2) controller.abort();
      return "lose-answer";
    });
    await context.expect(publish({ n: 1 }, { signal: controller.signal })).rejects.toMatchObject({ code: "cancelled" });
    broker.proxy.rules.delete(name);
    await publish({ n: 2 });
    context.expect((await recordsOf(noted.name)).map(({ payload }) => payload)).toEqual(['{"n":1}', '{"n":2}']);
  });

  test.concurrent("a message beyond its topic's limit is refused, and its batch-mates arrive", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context)];
    await broker.admin.createTopics({ topics: [noted.name], configs: [{ name: "max.message.bytes", value: "2000" }] });
    const { publish } = await rig.publisher(noted);
    const { handled } = await rig.subscriber(noted);
    const results = await Promise.allSettled(
      range(40).map((n) => publish({ n, load: "x".repeat(n === 7 ? 3000 : 9) })),
    );
    const reason = { code: "too_large", message: context.expect.stringContaining("max.message.bytes") };
    context.expect(results.filter(({ status }) => status === "rejected")).toMatchObject([{ reason }]);
    await context.expect.poll(() => handled).toEqual(range(40).filter((n) => n !== 7));
  });

  test.concurrent("a larger maxMessageBytes reaches the topics that it creates", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { maxMessageBytes: 3_000_000 })];
    const { handled } = await rig.subscriber(noted);
    await (await rig.publisher(noted)).publishMany(range(4).map((n) => ({ n, load: "x".repeat(2_900_000) })));
    await context.expect.poll(() => sorted(handled)).toEqual(range(4));
  });
}
