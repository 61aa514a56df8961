import { execFile } from "node:child_process";
import { inspect, promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { event, retryAfter } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import { nonDeliveryOf } from "../../src/transports/port/unsent.ts";
import { expectBoundedFlood } from "../limits/flood.ts";
import { binaryOf } from "../servers/binary.ts";
import { freePort } from "../servers/free-port.ts";
import { startRabbitmq } from "../servers/rabbitmq.ts";
import { gate, recordingLogger, testApp } from "../support/apps.ts";
import { selfSigned } from "../support/tls.ts";
import { Desk, firstIn, isReady, Note, Noted, operate, ordered, range, stage, useServer } from "./fixtures.ts";

const server = useServer({ settings: { max_message_size: 200_000 } });
const broker = (work) => operate(server().url, work);
const lengthOf = (queue) => async () => (await broker((channel) => channel.checkQueue(queue))).messageCount;
const takeFrom = (queue) => firstIn(server().url, queue);
const inject = (exchange, key, body, options?) =>
  broker((channel) => {
    channel.publish(exchange, key, Buffer.from(body), options);
    return channel.waitForConfirms();
  });
const fail = () => {
  throw new Error("Not now.");
};

describe("publishing", () => {
  test("an event or a call that no queue wants rejects, and names its channel", async () => {
    const { publisher, started } = stage(server().url);
    const error = await (await publisher()).publish({ n: 1 }).catch((error) => error);
    expect(error).toMatchObject({ code: "unavailable", message: expect.stringContaining('"noted"') });
    expect(nonDeliveryOf(error)).toBe("unroutable");
    const { ask } = await started("caller", (app, via) => app.client(Desk, { via }));
    await expect(ask({ n: 1 })).rejects.toMatchObject({ code: "unavailable" });
  });

  test("a return fails its own publish and no other, even among equal ids", async () => {
    const { subscriber, started } = stage(server().url);
    await subscriber();
    const { both } = await started("shop", (app, via) => ({
      both: [Noted, event("unwanted", Note)].map((one) => app.publisher(one, { via })),
    }));
    const outcomes = await Promise.allSettled(range(200).map((n) => both[n % 2].publish({ n }, { id: "same" })));
    expect(outcomes.map(({ status }) => status)).toEqual(range(200).map((n) => (n % 2 ? "rejected" : "fulfilled")));
  });

  test("what is too large for the broker is refused, and the next publish works", async () => {
    const { subscriber, publisher } = stage(server().url);
    const { handled } = await subscriber();
    const { publish } = await publisher();
    const tooLarge = (part) => ({ code: "too_large", message: expect.stringContaining(part) });
    await expect(publish({ n: 1, text: "x".repeat(300_000) })).rejects.toMatchObject(tooLarge("max_message_size"));
    await expect(publish({ n: 2 }, { headers: { ["x".repeat(256)]: "" } })).rejects.toMatchObject(tooLarge("255"));
    await publish({ n: 3 });
    await expect.poll(() => handled).toEqual([3]);
  });

  test("a size that the broker has refused is named among its batch-mates, and then costs no neighbour", async () => {
    const { subscriber, publisher } = stage(server().url);
    await subscriber();
    const { publish, publishMany } = await publisher();
    const huge = { n: 0, text: "x".repeat(300_000) };
    await expect(publishMany([...range(500).map((n) => ({ n })), huge])).rejects.toMatchObject({ code: "too_large" });
    const outcomes = await Promise.allSettled([publish({ n: 1 }), publish(huge), publish({ n: 2 })]);
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, "too_large", undefined]);
  });

  test("an event is not failed by a neighbour that is too large for the broker", async () => {
    const { subscriber, publisher } = stage(server().url);
    const { handled } = await subscriber();
    const { publish } = await publisher();
    const outcomes = await Promise.allSettled([publish({ n: 0, text: "x".repeat(300_000) }), publish({ n: 1 })]);
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual(["too_large", undefined]);
    await expect.poll(() => handled).toEqual([1]);
  });

  test.each([
    { when: "from the first", room: 0, copies: [0, 0, 0, 0, 0, 0, 1, 2] },
    { when: "later", room: 1, copies: [0, 1, 2] },
  ])("an event that a full queue refuses $when fails, and other queues get few copies", async ({ room, copies }) => {
    const { subscriber, publisher, exchange } = stage(server().url);
    const { handled } = await subscriber();
    const { queue } = await broker(async (channel) => {
      const full = await channel.assertQueue(`${exchange}:full`, { maxLength: room, overflow: "reject-publish" });
      await channel.bindQueue(full.queue, exchange, "noted");
      return full;
    });
    const { publish } = await publisher();
    for (const n of range(room)) await publish({ n });
    for (const n of range(2).slice(room)) await expect(publish({ n })).rejects.toThrow("full or down");
    await broker((channel) => channel.deleteQueue(queue));
    await publish({ n: 2 });
    await expect.poll(() => handled).toEqual(copies);
  });

  test("among equal ids for one event, only those that were returned fail", async () => {
    const { subscriber, publisher } = stage(server().url);
    const { publish } = await publisher();
    const outcomes = () => Promise.allSettled(range(3).map((n) => publish({ n }, { id: "same" })));
    expect((await outcomes()).map(({ reason }) => nonDeliveryOf(reason))).toEqual(range(3).map(() => "unroutable"));
    await subscriber();
    expect(await outcomes()).toEqual(range(3).map(() => ({ status: "fulfilled", value: "same" })));
  });

  test("a stop waits for the confirms of publishes that nobody has awaited", async () => {
    const { subscriber, publisher } = stage(server().url);
    const { handled } = await subscriber();
    const { app, publish } = await publisher();
    await Promise.all([...range(200).map((n) => publish({ n })), app.stop()]);
    await expect.poll(() => handled).toEqual(range(200));
  });

  test("bodies arrive whole on either side of a frame's size, and a refused neighbour leaves no trace", async () => {
    const { subscriber, publisher } = stage(server().url);
    const seen: unknown[] = [];
    await subscriber((note, { headers }) => seen.push([note.text, headers.size]));
    const { publish } = await publisher({}, { url: `${server().url}?frameMax=8192` });
    const filling = 8192 - 8 - '{"n":0,"text":""}'.length;
    const sizes = [0, filling - 1, filling, filling + 1, filling + 8184, 150_000];
    const texts = [...sizes.map((size) => "x".repeat(size)), "é😀".repeat(100), "é😀".repeat(5000)];
    const refusal = (headers) => publish({ n: 0 }, { headers }).catch((error) => error.code);
    const outcomes = texts.flatMap((text) => [
      publish({ n: 0, text }, { headers: { size: String(text.length) } }).then(() => "sent"),
      refusal({ wide: "x".repeat(8150) }),
    ]);
    expect(await Promise.all(outcomes)).toEqual(texts.flatMap(() => ["sent", "too_large"]));
    await expect.poll(() => seen).toEqual(texts.map((text) => [text, String(text.length)]));
  });

  test("the longest names work, and stay apart", async () => {
    const { started } = stage(server().url);
    const events = ["a", "b"].map((last) => event("e".repeat(99) + last, Note));
    const seen: unknown[] = [];
    const { publishers } = await started("a".repeat(63), (app, via) => ({
      publishers: events.map((one, index) => {
        const settings = { via, group: "g".repeat(100), retry: { initialDelayMs: 1 } };
        app.subscribe(one, ({ n }, { attempt }) => (attempt === 1 ? fail() : seen.push([index, n])), settings);
        return app.publisher(one, { via });
      }),
    }));
    for (const [n, { publish }] of publishers.entries()) await publish({ n });
    await expect.poll(() => seen.toSorted().join(" ")).toBe("0,0 1,1");
  });
});

describe("failures", () => {
  test.each([{ group: "work" }, { group: undefined }])("a long backoff holds up no short one, with %o", async (who) => {
    const { subscriber, publisher } = stage(server().url);
    const { began, handled } = await subscriber(({ n }, { attempt }) => {
      if (attempt === 1) throw retryAfter(n === 1 ? 3_600_000 : 20);
    }, who);
    await (await publisher()).publishMany([{ n: 1 }, { n: 2 }]);
    await expect.poll(() => handled).toEqual([2]);
    expect(began).toEqual([1, 2, 2]);
  });

  test("a message that always fails becomes a dead letter, which starts afresh when it is put back", async () => {
    const { subscriber, publisher, queue, deadQueue } = stage(server().url);
    const attempts: number[] = [];
    await subscriber((_, { attempt }) => attempts.push(attempt) < 3 && fail(), {
      retry: { maxAttempts: 2, initialDelayMs: 1 },
    });
    await broker((channel) => channel.deleteQueue(deadQueue));
    const id = await (await publisher()).publish({ n: 1 });
    await expect.poll(lengthOf(deadQueue)).toBe(1);
    const { content, properties } = await takeFrom(deadQueue);
    expect(properties).toMatchObject({
      messageId: id,
      headers: { "wirepact-reason": "Not now.", "wirepact-channel": "noted", "wirepact-attempt": "2" },
    });
    await inject("", queue, content, properties);
    await expect.poll(() => attempts).toEqual([1, 2, 1]);
  });

  test.each([{}, ordered])("a message that does not decode is a dead letter at once, with %o", async (settings) => {
    const { subscriber, exchange, deadQueue } = stage(server().url);
    const { handled } = await subscriber(undefined, settings);
    await inject(exchange, "noted", "{broken");
    await inject(exchange, "noted", '{"n":2}');
    await expect.poll(() => handled).toEqual([2]);
    await expect.poll(lengthOf(deadQueue)).toBe(1);
    expect(String((await takeFrom(deadQueue)).content)).toBe("{broken");
  });

  test.each([{}, ordered])("a message with no id keeps the one it is given through retries, with %o", async (more) => {
    const { subscriber, exchange, deadQueue } = stage(server().url);
    const ids: string[] = [];
    const retry = { maxAttempts: 3, initialDelayMs: 1 };
    await subscriber((_, { messageId }) => ids.push(messageId) && fail(), { retry, ...more });
    await inject(exchange, "noted", '{"n":1}');
    await expect.poll(lengthOf(deadQueue)).toBe(1);
    expect(ids).toEqual([ids[0], ids[0], ids[0]]);
  });

  test("equal messages with no id are all handled, and a redelivery has a new id", async () => {
    const { subscriber, exchange } = stage(server().url);
    const ids: string[] = [];
    const first = await subscriber((_, { messageId }) => ids.push(messageId) && gate().opened);
    for (const _ of range(2)) await inject(exchange, "noted", '{"n":1}');
    await expect.poll(() => ids).toHaveLength(1);
    await first.app.stop({ timeoutMs: 1 });
    const { handled } = await subscriber((_, { messageId }) => ids.push(messageId));
    await expect.poll(() => handled).toEqual([1, 1]);
    expect(new Set(ids).size).toBe(3);
  });

  test("another client's dead letter keeps its properties through a retry, and can be replayed", async () => {
    const { subscriber, exchange, queue, deadQueue } = stage(server().url);
    let runs = 0;
    const { handled } = await subscriber(() => ++runs < 3 && fail(), { retry: { maxAttempts: 2, initialDelayMs: 1 } });
    const said = { messageId: "nº 1", contentType: "text/json", contentEncoding: "utf-8", correlationId: "c-1" };
    const more = { replyTo: "answers", type: "note", appId: "kiosk", timestamp: 1_700_000_000, priority: 3 };
    await inject(exchange, "noted", '{"n":1}', { ...said, ...more, userId: "guest", expiration: 60_000 });
    await expect.poll(lengthOf(deadQueue)).toBe(1);
    const { content, properties } = await takeFrom(deadQueue);
    expect(properties).toMatchObject({ ...said, ...more, userId: undefined, expiration: undefined });
    await inject("", queue, content, properties);
    await expect.poll(() => handled).toEqual([1]);
  });

  test("a message in a codec that the app lacks is retried, and never read as JSON", async () => {
    const { subscriber, via, deadQueue } = stage(server().url);
    await subscriber(undefined, { retry: { maxAttempts: 2, initialDelayMs: 1 } });
    const codec = { contentType: "application/x-newer", encode: JSON.stringify, decode: JSON.parse };
    const shop = testApp("shop", { codec });
    const { publish } = shop.publisher(Noted, { via: via() });
    await shop.start();
    await publish({ n: 1 });
    await expect.poll(lengthOf(deadQueue)).toBe(1);
    expect((await takeFrom(deadQueue)).properties).toMatchObject({
      contentType: codec.contentType,
      headers: { "wirepact-attempt": "2", "wirepact-reason": expect.stringContaining("no codec") },
    });
  });

  test("a message with more headers than can be sent on still becomes a dead letter", async () => {
    const { subscriber, exchange, deadQueue } = stage(server().url);
    await subscriber();
    // Bytes that are not UTF-8 take three times the room as text.
    await inject(exchange, "noted", "{broken", { headers: { blob: Buffer.alloc(40_000, 0xff) } });
    await expect.poll(lengthOf(deadQueue)).toBe(1);
  });

  test("a slow message is not acked along with the quick ones behind it", async () => {
    const { subscriber, publisher } = stage(server().url);
    const first = await subscriber(({ n }) => n === 3 && gate().opened, { concurrency: 4 });
    await (await publisher()).publishMany(range(50).map((n) => ({ n })));
    await expect.poll(() => first.handled.length).toBe(49);
    await first.app.stop({ timeoutMs: 1 });
    const { handled } = await subscriber();
    await (await publisher()).publish({ n: 50 });
    await expect.poll(() => handled).toEqual([3, 50]);
  });
});

describe("queues", () => {
  test("handlers that never wait leave the event loop its turns, for heartbeats and acks", async () => {
    const { subscriber, publisher, started } = stage(server().url);
    await (await subscriber()).app.stop();
    await (await publisher()).publishMany(range(8).map((n) => ({ n })));
    const steps: string[] = [];
    const block = () => {
      steps.push("handler");
      setImmediate(() => steps.push("turn"));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);
    };
    await started("billing", (app, via) => app.subscribe(Noted, block, { via, group: "work" }));
    await expect.poll(() => steps).toHaveLength(16);
    expect(steps.join()).not.toContain("handler,handler,handler");
  });

  test("prefetch bounds what a consumer holds", async () => {
    const { subscriber, publisher, queue } = stage(server().url);
    await subscriber(() => gate().opened, {}, { prefetch: 5 });
    await (await publisher()).publishMany(range(20).map((n) => ({ n })));
    await expect.poll(lengthOf(queue)).toBe(15);
  });

  test("one replica of an ordered group is active, and the next begins where it stopped", async () => {
    const { subscriber, publisher } = stage(server().url);
    const first = await subscriber(({ n }) => n === 5 && gate().opened, ordered);
    const second = await subscriber(undefined, ordered);
    await (await publisher()).publishMany(range(10).map((n) => ({ n })));
    await expect.poll(() => first.began).toEqual(range(6));
    await first.app.stop({ timeoutMs: 200 });
    await expect.poll(() => second.handled).toEqual([5, 6, 7, 8, 9]);
  });

  test.each([
    [{}, ordered],
    [ordered, {}],
  ])("changing a group from %o to %o is refused at start", async (before, after) => {
    const { subscriber, queue } = stage(server().url);
    await subscriber(undefined, before);
    await expect(subscriber(undefined, after)).rejects.toMatchObject({
      code: "invalid_config",
      message: expect.stringMatching(new RegExp(`${queue}.*require.ordering`)),
    });
  });

  test("a deleted queue is declared and consumed again", async () => {
    const { subscriber, publisher, queue } = stage(server().url);
    const { handled } = await subscriber();
    await broker((channel) => channel.deleteQueue(queue));
    await expect.poll(() => broker((channel) => channel.checkQueue(queue))).toMatchObject({ consumerCount: 1 });
    await (await publisher()).publish({ n: 1 });
    await expect.poll(() => handled).toEqual([1]);
  });

  test("readiness notices a deleted exchange, which is then restored with its bindings", async () => {
    const { subscriber, publisher, exchange } = stage(server().url);
    const { app, handled } = await subscriber();
    await broker((channel) => channel.deleteExchange(exchange));
    expect(await isReady(app)()).toBe(false);
    await expect.poll(isReady(app)).toBe(true);
    await (await publisher()).publish({ n: 1 });
    await expect.poll(() => handled).toEqual([1]);
  });
});

describe("intake", () => {
  async function intakeOf(via, intake) {
    const plan = { app: "billing", logger: recordingLogger(), workers: true, channels: [], consumers: [] };
    const whole = { pool: "billing", channels: ["a", "b"], retired: [], ...intake };
    const link = via.link({ ...plan, served: [], called: [], codecs: [], intake: whole });
    const stop = (ms) => link.drain(AbortSignal.timeout(ms)).then(() => link.close(AbortSignal.timeout(ms)));
    onTestFinished(() => stop(500));
    await link.open();
    await link.listen();
    const control = { purpose: "event", timeoutMs: 30_000 };
    const send = (channel, n) =>
      link.publish([{ id: `${n}`, channel, key: "Zoë", headers: {}, contentType: "text/plain", body: "" }], control);
    return { stop, send };
  }

  test("keeps one order across channels and replicas, gives a refused batch again, and buries rejects", async () => {
    const { via, exchange } = stage(server().url);
    const taken: string[] = [];
    let calls = 0;
    const take = async (messages) => {
      if (++calls < 3) fail();
      taken.push(...messages.map(({ channel, id, key }) => `${channel} ${id} ${key}`));
      return messages.map(({ id }) => (id === "7" ? "Unreadable." : undefined));
    };
    const [first, second] = [await intakeOf(via(), { take }), await intakeOf(via(), { take })];
    const sent = Promise.all(range(2000).map((n) => second.send("ab"[n % 2], n)));
    await expect.poll(() => taken.length).toBeGreaterThan(0);
    // A stop that runs out of time may repeat messages.
    await first.stop(30_000);
    await sent;
    await expect.poll(() => taken).toEqual(range(2000).map((n) => `${"ab"[n % 2]} ${n} Zoë`));
    await expect.poll(lengthOf(`${exchange}:dead:billing`)).toBe(1);
  });

  test("unbinds a retired channel, and keeps one that another replica added", async () => {
    const { via } = stage(server().url);
    const take = async (messages) => messages.map(() => undefined);
    await intakeOf(via(), { take, channels: ["a", "b", "c"] });
    const { send } = await intakeOf(via(), { take, channels: ["a"], retired: ["b"] });
    await expect(send("b", 1)).rejects.toMatchObject({ code: "unavailable" });
    await expect(send("c", 2)).resolves.toBeUndefined();
  });
});

test("pika and Wirepact read each other's messages", async () => {
  const { started, exchange } = stage(server().url);
  const seen: unknown[] = [];
  await started("billing", (app, via) => {
    const { publish } = app.publisher(event("answered", Note), { via });
    const answer = (note, { messageId, headers }) => {
      seen.push([note, messageId, headers]);
      return note.n === 2 && publish(note, { id: "answer-1", headers: { "x-team": "blue" } });
    };
    app.subscribe(Noted, answer, { via, group: "work" });
  });
  const script = `${import.meta.dirname}/peer.py`;
  const { stdout } = await promisify(execFile)(binaryOf("python-pika"), [script, server().url, exchange]);
  expect(seen).toEqual([
    [{ n: 1 }, expect.any(String), {}],
    [{ n: 2, text: "Zoë" }, "py-2", { "x-count": "7" }],
  ]);
  expect(JSON.parse(stdout)).toMatchObject({
    body: { n: 2, text: "Zoë" },
    message_id: "answer-1",
    content_type: "application/json",
    delivery_mode: 2,
    headers: { "x-team": "blue", "wirepact-causation-id": "py-2" },
  });
});

describe("connecting", () => {
  test("TLS works with the broker's CA, and not without", async () => {
    const identity = selfSigned();
    const secure = await startRabbitmq({ tls: identity });
    onTestFinished(secure.stop);
    const { subscriber, publisher } = stage(secure.tlsUrl, { tls: { ca: identity.cert } });
    const { handled } = await subscriber();
    await (await publisher()).publish({ n: 1 });
    await expect.poll(() => handled).toEqual([1]);
    await expect(publisher({}, { tls: undefined })).rejects.toThrow(/self.signed/);
  });

  test("a start that fails says why, without the password", async () => {
    const { port, url } = server();
    const codes = {
      [`amqp://guest:s3cret@127.0.0.1:${port}`]: "unauthenticated",
      [`amqp://guest:s3cret@127.0.0.1:${await freePort()}`]: "unavailable",
      [`${url}/nowhere`]: "permission_denied",
    };
    for (const [address, code] of Object.entries(codes)) {
      const { publisher } = stage(address);
      const error = await publisher().catch((error) => error);
      expect(error).toMatchObject({ code, message: expect.stringContaining("RabbitMQ at 127.0.0.1") });
      expect(inspect(error, { depth: 9 })).not.toContain("s3cret");
    }
  });

  test.each([
    [{ url: "http://me:s3cret@127.0.0.1" }, "needs a url"],
    [{ url: "amqp://me:s3cret/x@127.0.0.1" }, "percent-encoded"],
    [{ url: [] }, "empty list"],
    [{ url: ["amqp://127.0.0.1", "me:s3cret"] }, "needs a url"],
    [{ url: "amqp://127.0.0.1", tls: {} }, "amqps"],
    [{ url: "amqp://127.0.0.1", prefetch: 0 }, "prefetch"],
  ])("%o is refused", (options, part) => {
    expect(() => rabbitmq(options)).toThrow(part);
    expect(() => rabbitmq(options)).not.toThrow("s3cret");
  });

  test("a handler may not outlast the broker's consumer timeout", async () => {
    const { subscriber } = stage(server().url);
    await expect(subscriber(undefined, { timeoutMs: 3_600_000 })).rejects.toThrow("consumerTimeoutMs");
  });
});

test("a slow consumer and an unawaited flood take bounded memory", () => expectBoundedFlood("rabbitmq", server().url));
