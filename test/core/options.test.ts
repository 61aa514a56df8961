import { expect, test } from "vitest";
import { call, createApp, event, service, stream } from "wirepact";
import { consul } from "wirepact/consul";
import { durable } from "wirepact/durable";
import { fetchClient } from "wirepact/fetch";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { healthServer } from "wirepact/health";
import { kafka } from "wirepact/kafka";
import { memory } from "wirepact/memory";
import { discovery, mesh } from "wirepact/mesh";
import { postgres } from "wirepact/postgres";
import { rabbitmq } from "wirepact/rabbitmq";
import { restClient, restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { harness, transportSuite } from "wirepact/testing";
import { checkOptions, LocalQueue, WaitingLine } from "wirepact/transport";
import { zeromq } from "wirepact/zeromq";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

const Said = event("said", z.string());
const Desk = service("desk", { ask: call(), list: stream({ output: z.string() }) });
const ignore = () => {};
const handlers = { ask: ignore, list: () => [] };
const via = memory();
const app = () => testApp("shop");
const failureOf = async (work) => {
  try {
    return await work();
  } catch (error) {
    return error;
  }
};

/** Each is the entry point, the unknown option, the one that is meant, and a call with those options. */
const atSetUp = [
  ["createApp", "middlewares", "middleware", (options) => createApp({ name: "shop", ...options })],
  ["event", "key", "partitionKey", (options) => event("said", z.string(), options)],
  ["call", "inptu", "input", call],
  ["stream", "error", "errors", (options) => stream({ output: z.string(), ...options })],
  ["serve", "auth", "authenticate", (options) => app().serve(Desk, handlers, { via, ...options })],
  ["serve", "require.order", "require.ordering", (options) => app().serve(Desk, handlers, { via, ...options })],
  ["client", "timeout", "timeoutMs", (options) => app().client(Desk, { via, ...options })],
  ["client", "retries", "retry.maxAttempts", (options) => app().client(Desk, { via, ...options })],
  ["publisher", "faultTo", "faultsTo", (options) => app().publisher(Said, { via, ...options })],
  ["subscribe", "groupId", "group", (options) => app().subscribe(Said, ignore, { via, ...options })],
  ["subscribe", "retry.attempts", "retry.maxAttempts", (options) => app().subscribe(Said, ignore, { via, ...options })],
  ["memory", "serialise", "serialize", memory],
  ["restServer", "port", "listen.port", restServer],
  ["restServer", "listen.ssl", "listen.tls", restServer],
  ["restServer", "cors.origin", "cors.origins", restServer],
  ["restClient", "baseURL", "url", restClient],
  ["fetchClient", "retry.maxDelay", "retry.maxDelayMs", (options) => fetchClient(Desk, options)],
  ["grpcServer", "listen.hostname", "listen.host", grpcServer],
  ["grpcClient", "keepalive", "keepAliveMs", grpcClient],
  ["healthServer", "listen.prot", "listen.port", healthServer],
  ["kafka", "ssl", "tls", kafka],
  ["kafka", "sasl.user", "sasl.username", kafka],
  ["rabbitmq", "queue_type", "queueType", rabbitmq],
  ["zeromq", "address", "endpoint", (options) => zeromq({ role: "client", ...options })],
  ["zeromq", "curve.secret", "curve.secretKey", (options) => zeromq({ role: "server", ...options })],
  ["durable", "lease", "leaseMs", durable],
  ["sqlite", "migrated", "migrate", (options) => sqlite(":memory:", options)],
  ["postgres", "shema", "schema", (options) => postgres("postgres://127.0.0.1:9/none", options)],
  ["mesh", "secret", "key", mesh],
  ["mesh", "listen.https", "listen.tls", mesh],
  ["discovery", "registy", "registry", discovery],
  ["consul", "address", "url", consul],
  ["harness", "duplicate", "duplicates", harness],
  ["transportSuite", "timeout", "timeoutMs", (options) => transportSuite(via.semantics, ignore, options)],
  ["LocalQueue", "capacty", "capacity", (options) => new LocalQueue(options)],
  ["WaitingLine", "awaitConfirms", "awaitsConfirms", (options) => new WaitingLine("A line", ignore, options)],
];

const whileRunning = [
  ["start", "worker", "workers", (options) => app().start(options)],
  ["stop", "timeout", "timeoutMs", (options, { shop }) => shop.stop(options)],
  ["withContext", "correlationID", "correlationId", (options, { shop }) => shop.withContext(options, ignore)],
  ["a call", "timeout", "timeoutMs", (options, { desk }) => desk.ask(undefined, options)],
  ["a stream", "abortSignal", "signal", (options, { desk }) => desk.list(undefined, options).next()],
  ["publish", "delay", "delayMs", (options, { said }) => said.publish("hi", options)],
  ["publishMany", "ttl", "ttlMs", (options, { said }) => said.publishMany(["hi"], options)],
  [
    "publishIn",
    "jobId",
    "id",
    (options, { said, store }) => store.transaction((tx) => said.publishIn(tx, "", options)),
  ],
  ["transaction", "standAlone", "standalone", (options, { store }) => store.transaction(ignore, options)],
  ["search", "limits", "limit", (options, { bus }) => bus.search("hi", options)],
  ["traffic", "within", "withinMs", (options, { bus }) => bus.traffic(options)],
  ["deadLetters.list", "events", "event", (options, { bus }) => bus.deadLetters.list(options)],
  ["retire", "events", "event", (options, { bus }) => bus.retire("work", options)],
  ["flush", "timeout", "timeoutMs", (options, { bus }) => bus.flush(options)],
];

const optionsWith = (path) => path.split(".").reduceRight((inner, name) => ({ [name]: inner }), true);
const refusal = (code, unknown, meant) => ({
  code,
  message: expect.stringContaining(`has no option "${unknown}". Did you mean "${meant}"?`),
});

test.each(atSetUp)("%s refuses %s, and points to %s", async (_, unknown, meant, use) => {
  expect(await failureOf(() => use(optionsWith(unknown)))).toMatchObject(refusal("invalid_config", unknown, meant));
});

test.each(whileRunning)("%s refuses %s, points to %s, and sends nothing", async (_, unknown, meant, use) => {
  const [shop, store, direct] = [app(), sqlite(":memory:"), memory()];
  const bus = durable({ store });
  const ran = [];
  shop.serve(Desk, { ask: () => void ran.push("ask"), list: () => [`${ran.push("list")}`] }, { via: direct });
  shop.subscribe(Said, (text) => void ran.push(text), { via: bus, group: "work" });
  const [desk, said] = [shop.client(Desk, { via: direct }), shop.publisher(Said, { via: bus })];
  await shop.start();
  const failure = await failureOf(() => use(optionsWith(unknown), { shop, store, bus, desk, said }));
  expect(failure).toMatchObject(refusal("invalid_argument", unknown, meant));
  await said.publish("last");
  await expect.poll(() => ran).toEqual(["last"]);
});

test("an option that is near to none gets the list, even if it is undefined or a name that every object has", () => {
  for (const name of ["colour", "constructor", "__proto__", ""]) {
    expect(() => checkOptions("mine()", { [name]: undefined }, { url: true, tls: true })).toThrow(
      `mine() has no option "${name}". Remove it, or use one of: url, tls.`,
    );
  }
});

test("a value in place of the options is refused, and is not shown", () => {
  expect(() => rabbitmq("amqp://ada:hunter2@broker")).toThrow(/^(?!.*hunter2).*options must be an object.*url/);
  expect(() => app().client(Desk, { via, retry: 3 })).toThrow(
    "retry must be an object, with any of: retry.maxAttempts",
  );
});

test("what goes to Node's TLS is Node's to judge", () => {
  expect(kafka({ brokers: "127.0.0.1:9", tls: { servername: "broker", minDHSize: 2048 } }).name).toBe("kafka");
});

test.each([
  ["migrate", () => sqlite(":memory:", { migrate: "false" })],
  ["migrate", () => postgres("postgres://127.0.0.1:9/shop", { migrate: "false" })],
  ["cors.credentials", () => restServer({ cors: { origins: ["https://shop.example"], credentials: "false" } })],
  ["serialize", () => memory({ serialize: 0 })],
  ["idempotent", () => call({ idempotent: "no" })],
])("a switch such as %s must be true or false", (name, make) => {
  expect(make).toThrow(`${name} must be true or false`);
});
