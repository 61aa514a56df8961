import { once } from "node:events";
import { createServer } from "node:net";
import { compressionsAlgorithms, protocolErrors, Writer } from "@platformatic/kafka";
import { test } from "vitest";
import { account, broker, kcat, keyedEvent, plainEvent, range, recordsOf, rigOf, sorted, unique } from "./fixtures.ts";
import { apiKeys } from "./proxy.ts";

/** A server that does nothing but what `onRequest` does. Resolves to its address. */
async function fakeBroker({ onTestFinished }, onRequest = (_socket, _request) => {}) {
  const server = createServer((socket) => socket.on("error", () => {}).on("data", (data) => onRequest(socket, data)));
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

export function clusterScenarios() {
  test.concurrent("a start passes over a first broker that has hung", async (context) => {
    const [noted, rig] = [
      plainEvent(),
      rigOf(context, { brokers: [await fakeBroker(context), ...broker.server.brokers] }),
    ];
    const { handled, app } = await rig.subscriber(noted, { group: "work" });
    await (await rig.publisher(noted)).publish({ n: 1 });
    await context.expect.poll(() => handled).toEqual([1]);
    await context.expect.poll(async () => (await app.readiness()).ready).toBe(true);
  });

  // It fails if the driver comes to copy the address that it starts from.
  test.concurrent("a producer whose first broker hangs goes on through another", async (context) => {
    const [noted, name] = [plainEvent(), unique("shop")];
    const brokers = [...broker.proxy.options.brokers, ...broker.server.brokers];
    const { publish } = await rigOf(context, { brokers, partitions: 1 }).publisher(noted, { name });
    await publish({ n: 1 });
    broker.proxy.rules.set(name, () => "swallow");
    await publish({ n: 2 });
    context.expect((await recordsOf(noted.name)).map(({ payload }) => payload)).toEqual(['{"n":1}', '{"n":2}']);
  });

  const findCoordinatorV3 = (writer) => writer.appendInt16(10).appendInt16(0).appendInt16(3);
  test.concurrent.for([
    ["2.8", (answer) => answer.appendInt16(0).appendArray([0], findCoordinatorV3).appendInt32(0).appendTaggedFields()],
    ["2.3", (answer) => answer.appendInt16(protocolErrors.UNSUPPORTED_VERSION.code).appendInt32(0)],
  ])("a broker that answers as Kafka %s does is named as too old", async ([, write], context) => {
    const address = await fakeBroker(context, (socket, request) =>
      socket.write(write(Writer.create().appendInt32(request.readInt32BE(8))).prependLength().buffer),
    );
    const refusal = { code: "invalid_config", message: context.expect.stringMatching(`${address} is too old.*3\\.0`) };
    await context.expect(rigOf(context, { brokers: address }).publisher(plainEvent())).rejects.toMatchObject(refusal);
  });

  test.concurrent("a reader that is held to its quota stays ready, and warns of nothing", async (context) => {
    const [noted, name, rig] = [plainEvent(), unique("billing"), rigOf(context, { partitions: 1 })];
    const entities = [{ entityType: "client-id", entityName: name }];
    const ops = [{ key: "consumer_byte_rate", value: 200_000, remove: false }];
    await broker.admin.alterClientQuotas({ entries: [{ entities, ops }] });
    // That is more than the ten seconds' worth that a broker grants at once.
    await (await rig.publisher(noted)).publishMany(range(26).map((n) => ({ n, load: "x".repeat(100_000) })));
    const { app, handled, logs } = await rig.subscriber(noted, { name, group: "work" });
    const details = new Set();
    const probe = async () => details.add((await app.readiness()).transports[0].detail) && handled.length;
    await context.expect.poll(probe, { interval: 100 }).toBe(26);
    // A busy machine may keep the broker from answering a probe in time.
    context.expect([...details].filter((detail) => detail && !detail.includes("no metadata"))).toEqual([]);
    context.expect(logs.filter(({ level }) => level === "warn")).toEqual([]);
  });

  test.concurrent("a secret function that fails when a login is renewed fails no publish", async (context) => {
    const [noted, rig] = [keyedEvent(), rigOf(context, { brokers: broker.server.saslBrokers })];
    let failures = Number.POSITIVE_INFINITY;
    const password = () => (failures++ < 4 ? Promise.reject(new Error("The vault is away.")) : account.password);
    const sasl = { mechanism: "PLAIN", username: account.username, password };
    const { handled, app } = await rig.subscriber(noted, { options: { sasl: { ...sasl, ...account } } });
    const { publish } = await rig.publisher(noted, { sasl });
    const sent = [];
    failures = 0;
    await context.expect.poll(() => sent.push(publish({ n: sent.length })) && failures).toBeGreaterThan(5);
    await Promise.all(sent);
    await context.expect.poll(() => sorted(handled)).toEqual(range(sent.length));
    context.expect((await app.readiness()).ready).toBe(true);
    failures = -100;
    const outage = { code: "unavailable", message: context.expect.stringContaining("The vault is away.") };
    await context.expect(rig.publisher(noted, { sasl })).rejects.toMatchObject(outage);
  });

  test.concurrent.for(["gzip", "snappy", "lz4"])(
    "with %s, a request is small and kcat reads it",
    async (compression, context) => {
      const [noted, name, sizes] = [plainEvent(), unique("shop"), []];
      broker.proxy.rules.set(name, (api, request) => void (api === apiKeys.produce && sizes.push(request.length)));
      const { publishMany } = await rigOf(context, broker.proxy.options).publisher(noted, {
        name,
        compression,
        partitions: 1,
      });
      const notes = range(100).map((n) => ({ n, load: "x".repeat(2000) }));
      await publishMany(notes);
      context.expect(Math.max(...sizes)).toBeLessThan(30_000);
      context.expect((await recordsOf(noted.name)).map(({ payload }) => JSON.parse(payload))).toEqual(notes);
    },
  );

  // Only a Node without zstd can be given a batch that the broker accepts and the reader cannot open.
  test.concurrent.skipIf(compressionsAlgorithms.zstd.available)(
    "a batch that cannot be read stops only its partition",
    async (context) => {
      const noted = plainEvent();
      const { app, handled } = await rigOf(context).subscriber(noted, { group: "work" });
      await kcat(["-P", "-t", noted.name, "-p", "0", "-z", "zstd"], JSON.stringify({ n: 0, load: "x".repeat(5000) }));
      const detail = async () => (await app.readiness()).transports[0].detail;
      await context.expect.poll(detail).toContain("partition 0 from offset 0");
      await kcat(["-P", "-t", noted.name, "-p", "1"], '{"n":1}');
      await context.expect.poll(() => handled).toEqual([1]);
    },
  );

  test.concurrent.for([
    ["is new", undefined, "-1"],
    ["had the broker's retention", [], "-1"],
    ["was given a retention", [{ name: "retention.ms", value: "86400000" }], "86400000"],
  ])("the retention of a dead-letter topic that %s", async ([, configs, value], context) => {
    const noted = plainEvent();
    const resourceName = `wirepact.dead.${noted.name}`;
    if (configs) await broker.admin.createTopics({ topics: [resourceName], configs });
    await rigOf(context).subscriber(noted, { group: "work" });
    const resources = [{ resourceType: 2, resourceName, configurationKeys: ["retention.ms"] }];
    await context.expect
      .poll(() => broker.admin.describeConfigs({ resources }))
      .toMatchObject([{ configs: [{ value }] }]);
  });
}
