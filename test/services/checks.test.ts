import { expect, onTestFinished, test, vi } from "vitest";
import { call, service, stream } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { refusal } from "../core/fixtures.ts";
import { testApp } from "../support/apps.ts";
import { broker } from "./broker.ts";
import { altered, tampered } from "./fixtures.ts";

const Plain = service("plain", { ping: call() });
const Keyed = service("keyed", { put: call({ input: z.number(), partitionKey: (n) => n % 2 }) });
const Feed = service("feed", { watch: stream({ output: z.number() }) });
const ping = () => {};

test("start reports every problem at once, each with a remedy, and opens nothing", async () => {
  const store = sqlite(":memory:");
  onTestFinished(() => store.close());
  const [app, open] = [testApp("shop"), vi.fn()];
  const via = altered(memory(), { link: () => ({ open }) });
  const unary = { ...altered(via, { semantics: { pubSub: false, nativeRequestReply: true } }), name: "unary" };
  const ordered = { ordering: "per-channel" };
  app.serve(Plain, {}, { via });
  app.serve(Plain, { ping }, { via, require: ordered, concurrency: 2 });
  app.serve(service("text", { toString: call() }), {}, { via });
  app.serve(Feed, { *watch() {} }, { via: [via, unary] });
  app.client(Plain, { via: durable({ store }) });
  app.client(Plain, { via, require: { delivery: "at-least-once", durability: "durable" } });
  app.client(Plain, { via, require: ordered, retry: { maxAttempts: 2 } });
  app.client(Plain, { via: broker(), require: { ordering: "per-partition" } });
  app.client(Keyed, { via });

  const error = await app.start().catch((e) => e);
  const expected = [
    ['serve("plain") via memory', '"ping" has no handler', "Add one"],
    ['serve("plain") via memory', "concurrency 2", "Remove concurrency"],
    ['serve("text") via memory', '"toString" has no handler', "Add one"],
    ['serve("feed") via unary', '"watch" is a stream', "Use gRPC"],
    ['client("plain") via durable', "cannot be used with client()", "publisher() and subscribe()"],
    ['client("plain") via memory', 'gives "at-most-once"', 'exactly "at-least-once"'],
    ['client("plain") via memory', 'gives "volatile"', 'exactly "durable"'],
    ['client("plain") via memory', "a retry lets later calls pass", "Remove retry"],
    ['client("plain") via broker', '"ping" has no partitionKey', "Give it a partitionKey"],
    ['client("keyed") via memory', "has no partitions", "ignorePartitionKey"],
    ['serve("plain") via memory', "already serves", "Serve it once"],
  ].map((parts) => parts.map((part) => expect.stringContaining(part)));
  expect(error).toEqual(refusal("invalid_config", "for 11 problems"));
  expect(error.problems.map(({ subject, message, remedy }) => [subject, message, remedy])).toEqual(expected);
  expect(open).not.toHaveBeenCalled();
});

test("a call's key travels with it, and ignorePartitionKey admits a transport that has no partitions", async () => {
  const keys = [];
  const [app, via] = [testApp("shop"), tampered(memory(), (message) => keys.push(message.key) && message)];
  app.serve(Keyed, { put() {} }, { via, ignorePartitionKey: true });
  const { put } = app.client(Keyed, { via, ignorePartitionKey: true });
  await app.start();
  await put(7);
  expect(keys[0]).toBe("1");
});

test.each([
  ["takes a service", (app) => app.serve({}, {}, { via: memory() })],
  ["needs a transport", (app) => app.client(Plain, {})],
  ["needs a transport", (app) => app.serve(Plain, { ping })],
  ['empty "via"', (app) => app.serve(Plain, { ping }, { via: [] })],
  ["authenticate must be a function", (app) => app.serve(Plain, { ping }, { via: memory(), authenticate: "yes" })],
  ["concurrency", (app) => app.serve(Plain, { ping }, { via: memory(), concurrency: 0 })],
  ["retry.maxAttempts", (app) => app.client(Plain, { via: memory(), retry: { maxAttempts: 0 } })],
  ["has no operations", () => service("empty", {})],
  ["call() or stream()", () => service("odd", { ping })],
  ["is not usable", () => service("odd", { "get-one": call() })],
  ["only in letter case", () => service("odd", { get: call(), Get: call() })],
  ["not a Standard Schema", () => call({ input: {} })],
  ["must name a declared error", () => call({ httpStatus: { gone: 410 } })],
  ["a method and a path", () => call({ http: "/orders" })],
  ["a method and a path", () => stream({ output: z.number(), http: "/feed" })],
])("a mistake in a contract or its options is refused where it is made: %s", (text, mistake) => {
  expect(() => mistake(testApp("shop"))).toThrow(refusal("invalid_config", text));
});
