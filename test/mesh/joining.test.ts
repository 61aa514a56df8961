import { expect, test, vi } from "vitest";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { gate } from "../support/apps.ts";
import { behindSwitch, key, message, never, testCluster, warningsOf } from "./cluster.ts";
import * as foreign from "./foreign-peer.ts";

const billing = (events = ["placed"]) => new RecordingHost("billing", events);
const copy = (events = ["placed"]) => Object.assign(billing(events), { database: "copy" });
const notReady = { state: "not-ready", detail: expect.stringMatching(/is a copy/) };

test("a refused copy leaves the record and the catalog as they were", async () => {
  const cluster = testCluster();
  const real = await cluster.join(billing());
  const record = await cluster.record("billing");
  await expect(cluster.join(copy(["paid"]))).rejects.toThrow(real.url);
  expect([await cluster.record("billing"), await cluster.endpoints("billing")]).toEqual([record, [real.url]]);
});

test("a copy whose clock is behind is still the one refused", async () => {
  const cluster = testCluster();
  const real = await cluster.join(billing());
  vi.setSystemTime(Date.now() - 20_000);
  await expect(cluster.join(copy()).finally(() => vi.useRealTimers())).rejects.toMatchObject({ code: "conflict" });
  expect(real.link.readiness().state).toBe("ready");
});

test("a copy that started while the registry was down never receives, says so, and does not take over", async () => {
  const cluster = testCluster();
  const registry = behindSwitch(cluster.registry, { isCut: true });
  const [real, shop] = [await cluster.join(billing(), { registry }), await cluster.join("shop")];
  const later = await cluster.join(copy(), { registry, announceIntervalMs: 20 });
  registry.isCut = false;
  await expect.poll(async () => (await shop.send("billing", message("a"))).kind).toBe("answered");
  await expect.poll(() => later.link.readiness()).toEqual(notReady);
  expect(later.logs).toContainEqual(expect.objectContaining({ level: "error", message: notReady.detail }));
  await real.link.close();
  await cluster.list("billing", later.url);
  await expect.poll(async () => (await shop.send("billing", message("b"))).reason).toMatch(/503/);
  expect([real.ids(), later.ids()]).toEqual([["a"], []]);
});

test("with the registry down, a copy is refused by the addresses that it was copied with", async () => {
  const cluster = testCluster();
  const real = await cluster.join(billing());
  const host = copy();
  await host.rememberEndpoints("billing", await real.host.recallEndpoints("billing"));
  const registry = behindSwitch(cluster.registry, { isCut: true });
  await expect(cluster.join(host, { registry })).rejects.toMatchObject({ code: "conflict" });
});

test("the address of a killed process, still listed, holds nobody up", async () => {
  const cluster = testCluster();
  const killed = await cluster.join(billing());
  await killed.link.close();
  await cluster.list("billing", killed.url);
  const restored = await cluster.join(copy());
  expect([restored.link.readiness().state, restored.logs]).toEqual(["ready", []]);
});

test.for([
  { host: billing, readiness: { state: "ready" } },
  { host: copy, readiness: notReady },
])("beside a process whose store is away, one starts, and is $readiness.state once it is back", async (expected) => {
  const cluster = testCluster();
  const first = await cluster.join(billing());
  first.host.hasInstance = () => Promise.reject(new Error("The store is away."));
  const second = await cluster.join(expected.host());
  expect(second.link.readiness()).toEqual({ state: "not-ready", detail: expect.stringMatching(/not yet know/) });
  expect(warningsOf(second.logs)).toMatchObject([{ message: expect.stringMatching(/does not say/) }]);
  delete first.host.hasInstance;
  await expect.poll(() => second.link.readiness()).toEqual(expected.readiness);
});

test("a replica whose instance a failover has lost is not taken for a copy", async () => {
  const cluster = testCluster();
  const [first, host] = [await cluster.join(billing()), billing()];
  first.host.hasInstance = async () => {
    delete first.host.hasInstance;
    host.hasInstance = async () => !delete host.hasInstance;
    return false;
  };
  const second = await cluster.join(host);
  await expect.poll(() => second.link.readiness().state).toBe("ready");
});

test("a start outlasts a publisher that does not answer, names it, and keeps trying", async () => {
  const cluster = testCluster();
  const shop = await cluster.join("shop");
  const stuck = gate();
  shop.host.learn = () => stuck.opened.then(() => Promise.reject(new Error("The store is away.")));
  const { logs } = await cluster.join(billing());
  await expect.poll(() => warningsOf(logs)).toMatchObject([{ apps: ["shop"] }]);
  delete shop.host.learn;
  stuck.open();
  await expect.poll(() => shop.host.owes("billing", "placed")).toBe(true);
});

test("a start greets again if its revision was raised while a greeting was under way", async () => {
  const cluster = testCluster();
  const [shop, host] = [await cluster.join("shop"), billing()];
  shop.host.owed = [{ destination: "billing", event: "placed", isActive: false, revision: 9 }];
  // Only the subscriber's greetings can settle this: the publisher does not find it in the catalog.
  const open = (name) => Object.assign(cluster.registry.open(name), { register: async () => {} });
  let recalls = 0;
  host.recallOwed = async () => {
    // The first recall chooses whom to greet, and the second completes the greeting.
    if (++recalls === 2) await host.outbid("placed", 9);
    return [];
  };
  await cluster.join(host, { registry: { ...cluster.registry, open } });
  expect(shop.host.owes("billing", "placed")).toBe(true);
});

test("a drain ends a start that is waiting, and nothing is logged", async () => {
  const cluster = testCluster();
  const shop = await cluster.join("shop");
  const [asked, stuck] = [gate(), gate()];
  shop.host.recallOwed = () => {
    asked.open();
    return stuck.opened;
  };
  const warn = vi.fn();
  const host = billing();
  host.logger = { ...host.logger, warn };
  const link = cluster.remote().link(host);
  const starting = link.start();
  await asked.opened;
  await Promise.all([link.drain(never), starting]);
  stuck.open([]);
  await link.close();
  expect([warn.mock.calls, await cluster.endpoints("billing")]).toEqual([[], []]);
});

test.for(["greet", "compare"])("/mesh/%s refuses a body that is not its own", async (route) => {
  const { url } = await testCluster().join(billing());
  for (const body of ["", "null", "[]", '{"subscriptions":[null],"remembered":[]}'].map((text) => Buffer.from(text))) {
    const token = foreign.jwt(foreign.requestClaims(body, { dst: "billing" }), key);
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    expect((await fetch(`${url}/mesh/${route}`, { method: "POST", headers, body })).status).toBe(400);
  }
});
