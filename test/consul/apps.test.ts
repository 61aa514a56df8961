import { beforeAll, expect, test } from "vitest";
import { consul } from "wirepact/consul";
import { never } from "../mesh/cluster.ts";
import { type ConsulServer, startConsul } from "../servers/consul.ts";
import { freePort } from "../servers/free-port.ts";
import { clusterOn, instanceAt, Paid, Placed } from "./cluster.ts";

let agent: ConsulServer;
beforeAll(async () => {
  agent = await startConsul();
  return agent.stop;
});

const newCluster = () => clusterOn({ url: agent.url });
const held = (reason) => ({ waiting: 1, heldBecause: expect.stringMatching(reason) });
const ids = (prefix, count) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

test("an app is a healthy service and a key while it runs, and only a key once it has stopped", async () => {
  const cluster = newCluster();
  const billing = await cluster.subscriber("Bill Ing");
  const listed = () => agent.api("GET", "health/service/bill-ing");
  await expect.poll(listed).toMatchObject([
    {
      Service: {
        Tags: ["wirepact-mesh"],
        Meta: { "wirepact-cluster": cluster.name },
        Address: "127.0.0.1",
        Port: Number(new URL(billing.remote.url).port),
      },
      Checks: expect.arrayContaining([expect.objectContaining({ Type: "ttl", Status: "passing" })]),
    },
  ]);
  await billing.app.stop();
  expect(await listed()).toEqual([]);
  expect(await agent.api("GET", `kv/${cluster.prefix}bill-ing?raw`)).toMatchObject({
    app: "bill-ing",
    subscriptions: [{ event: "orders.placed", isActive: true }],
  });
});

test("a subscriber that is down, whether or not it is still listed, is waited for with nothing logged", async () => {
  const cluster = newCluster();
  const first = await cluster.subscriber("billing");
  const shop = await cluster.publisher();
  await expect.poll(() => shop.laneTo("billing")).toBeDefined();
  await first.app.stop();
  const linesAtStart = [...shop.app.logs];
  await shop.placed.publish({ id: "a" });
  await expect.poll(() => shop.laneTo("billing")).toMatchObject(held(/no live instance/));
  await cluster.session.register(instanceAt("billing", `http://127.0.0.1:${await freePort()}`), never);
  await expect.poll(() => shop.laneTo("billing")).toMatchObject(held(/ECONNREFUSED/));
  const billing = await cluster.subscriber("billing");
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
  expect(shop.app.logs).toEqual(linesAtStart);
});

test("another app at a stale address takes nothing, and the message waits for its own", async () => {
  const cluster = newCluster();
  const port = await freePort();
  await (await cluster.subscriber("billing", { listen: { port } })).app.stop();
  await cluster.session.register(instanceAt("billing", `http://127.0.0.1:${port}`), never);
  const shipping = await cluster.subscriber("shipping", { listen: { port }, groups: { main: Paid } });
  const shop = await cluster.publisher();
  await shop.placed.publish({ id: "a" });
  await expect.poll(() => shop.laneTo("billing")).toMatchObject(held(new RegExp(`:${port}`)));
  const billing = await cluster.subscriber("billing");
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
  expect((await shipping.bus.status()).unrouted).toEqual([]);
  expect(shop.warnings()).toEqual([]);
});

test("delivery fails over from a replica that is dead but listed, and from one that stops", async () => {
  const cluster = newCluster();
  const replicas = [await cluster.subscriber("billing"), await cluster.subscriber("billing")];
  await cluster.session.register(instanceAt("billing", `http://127.0.0.1:${await freePort()}`), never);
  await expect.poll(() => cluster.endpoints("billing")).toHaveLength(3);
  const shop = await cluster.publisher();
  const all = ids("m", 12);
  for (const id of all) {
    if (id === "m6") await replicas[0].app.stop();
    await shop.placed.publish({ id });
    await shop.bus.flush();
  }
  await expect.poll(() => replicas.flatMap(({ seen }) => seen.main).sort()).toEqual(all.toSorted());
  expect(shop.warnings()).toEqual([]);
});

test("a rolling deploy that adds groups misses nothing, even if an old replica starts last", async () => {
  const cluster = newCluster();
  const before = { groups: { invoices: Placed } };
  const after = { groups: { invoices: Placed, audit: Placed, receipts: Paid } };
  const old = await cluster.subscriber("billing", before);
  const shop = await cluster.publisher();
  const canary = await cluster.subscriber("billing", after);
  await expect.poll(async () => (await shop.laneTo("billing"))?.events).toHaveLength(2);
  const publish = async (batch) => {
    for (const id of batch) await Promise.all([shop.placed.publish({ id }), shop.paid.publish({ id })]);
    await shop.bus.flush();
  };
  await publish(ids("overlap", 5));
  await Promise.all([old.app.stop(), canary.app.stop()]);
  const straggler = await cluster.subscriber("billing", before);
  await publish(ids("straggler", 5));
  const upgraded = await cluster.subscriber("billing", after);

  const all = [...ids("overlap", 5), ...ids("straggler", 5)];
  const handled = (group) => [old, canary, straggler, upgraded].flatMap(({ seen }) => seen[group] ?? []).sort();
  await expect.poll(() => Object.keys(after.groups).map(handled)).toEqual([all, all, all]);
  for (const { bus } of [shop, upgraded]) expect((await bus.deadLetters.list()).items).toEqual([]);
});

test("an agent that restarts empty while a subscriber is down loses nothing, and running apps come back", async () => {
  const cluster = newCluster();
  await (await cluster.subscriber("billing")).app.stop();
  const shipping = await cluster.subscriber("shipping", { announceIntervalMs: 3_600_000 });
  const first = await cluster.publisher();
  await first.placed.publish({ id: "before" });
  await expect.poll(() => shipping.seen.main).toEqual(["before"]);

  await agent.kill();
  await first.placed.publish({ id: "during" });
  await expect.poll(() => shipping.seen.main).toEqual(["before", "during"]);
  await first.app.stop();
  await agent.restart();
  await expect.poll(() => cluster.endpoints("shipping")).toEqual([shipping.remote.url]);
  await expect.poll(() => cluster.session.read("shipping", never)).toBeDefined();
  expect(await cluster.session.read("billing", never)).toBeUndefined();

  await (await cluster.publisher()).placed.publish({ id: "after" });
  await expect.poll(() => shipping.seen.main).toEqual(["before", "during", "after"]);
  const billing = await cluster.subscriber("billing");
  await expect.poll(() => billing.seen.main.toSorted()).toEqual(["after", "before", "during"]);
});

test("apps start while the agent is down, log it once, and find each other when it is up", async () => {
  const cluster = newCluster();
  await agent.kill();
  const [billing, shop] = await Promise.all([cluster.subscriber("billing"), cluster.publisher()]);
  await shop.placed.publish({ id: "a" });
  expect((await shop.bus.status()).outbox.waiting).toBe(1);
  const unreachable = { code: "unavailable", message: expect.stringContaining(`Consul at ${agent.url}`) };
  expect(shop.warnings()).toMatchObject([{ err: unreachable }]);
  await agent.restart();
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
  await expect.poll(() => cluster.endpoints("shop")).toEqual([shop.remote.url]);
  await expect.poll(() => shop.app.logs.map(({ message }) => message)).toContain("The registry (consul) is back.");
});

test("an app cannot start if it would advertise loopback to a Consul on another host", async () => {
  const { isLocal } = consul({ url: "http://consul.invalid:8500" });
  const registry = { ...consul({ url: agent.url }), isLocal };
  await expect(newCluster().subscriber("billing", { registry })).rejects.toThrow(/cannot reach this app at/);
});

test("a loopback address is not registered with a local agent whose catalog has other machines", async () => {
  const cluster = newCluster();
  await agent.api("PUT", "catalog/register", { Node: "other", Address: "192.0.2.1" });
  const registering = cluster.session.register(instanceAt("billing", "http://127.0.0.1:7000"), never);
  const refusal = await registering.catch((error) => error);
  await agent.api("PUT", "catalog/deregister", { Node: "other" });
  expect(refusal).toMatchObject({ code: "invalid_config", message: expect.stringContaining("listen.host") });
  expect(await cluster.endpoints("billing")).toEqual([]);
});
