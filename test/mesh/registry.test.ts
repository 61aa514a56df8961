import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { localRegistry } from "wirepact/mesh";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { behindSwitch, message, testCluster, warningsOf } from "./cluster.ts";

const active = (event, revision = 1) => ({ event, isActive: true, revision });
const tombstone = (event, revision) => ({ event, isActive: false, revision });
const hostOf = (app, own, storeId = `store-of-${app}`) => Object.assign(new RecordingHost(app), { own, storeId });

test("an app is in the registry once it has started, and leaves only its record when it stops", async () => {
  const cluster = testCluster();
  const billing = await cluster.join(hostOf("billing", [active("placed")]));
  expect(billing.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(await cluster.endpoints("billing")).toEqual([billing.url]);
  await billing.link.close();
  expect(await cluster.endpoints("billing")).toEqual([]);
  const record = { app: "billing", store: "store-of-billing", subscriptions: [active("placed")] };
  expect(await cluster.record("billing")).toEqual(record);
});

test("replicas that announce at once merge by highest revision, and erase nothing", async () => {
  const cluster = testCluster();
  const views = [[tombstone("a", 1), active("b", 1)], [tombstone("a", 2)], [active("c", 1)]];
  await Promise.all(views.map((own) => cluster.join(hostOf("billing", own))));
  // Each start may have added one to the active entries that it found.
  const renewed = ["b", "c"].map((event) => active(event, expect.toBeOneOf([1, 2, 3])));
  expect((await cluster.record("billing")).subscriptions).toEqual([tombstone("a", 2), ...renewed]);
});

test("a change in the store is announced on the interval, or by the time that announce() resolves", async () => {
  const cluster = testCluster();
  const billing = await cluster.join("billing", { announceIntervalMs: 20 });
  const shipping = await cluster.join("shipping", { announceIntervalMs: 3_600_000 });
  billing.host.own = [active("placed")];
  shipping.host.own = [active("paid")];
  await shipping.link.announce();
  expect((await cluster.record("shipping")).subscriptions).toEqual([active("paid")]);
  await expect.poll(() => shipping.host.owes("billing", "placed")).toBe(true);
});

test("an app repairs its own record when it is damaged", async () => {
  const cluster = testCluster();
  await cluster.join(hostOf("billing", [active("placed")]), { announceIntervalMs: 3_600_000 });
  await cluster.write("billing", "{ oops");
  await expect.poll(() => cluster.record("billing")).toMatchObject({ subscriptions: [active("placed")] });
});

test("a bad record is skipped and logged once, and the others are learned", async () => {
  const cluster = testCluster();
  const bad = {
    a: "not json",
    b: "null",
    c: { app: "other", store: "s", subscriptions: [active("placed")] },
    d: { app: "d", subscriptions: [active("placed")] },
    e: { app: "e", store: "s", subscriptions: [null] },
    f: { app: "f", store: "s", subscriptions: [active("placed", 1e300)] },
    g: { app: "g", store: "s", subscriptions: [active("no spaces")] },
    h: { app: "h", store: "s", subscriptions: [active("placed")], padding: "x".repeat(600_000) },
    "Not Canonical": { app: "Not Canonical", store: "s", subscriptions: [active("placed")] },
  };
  for (const [app, record] of Object.entries(bad)) await cluster.write(app, record);
  const shop = await cluster.join("shop");
  await cluster.write("a", "still not json");
  await cluster.write("good", { app: "good", store: "s", subscriptions: [active("placed")], later: true });
  await expect.poll(() => shop.host.owed).toEqual([{ ...active("placed"), destination: "good" }]);
  expect(warningsOf(shop.logs)).toHaveLength(Object.keys(bad).length);
});

test("what the store could not learn is offered again", async () => {
  const cluster = testCluster();
  const shop = await cluster.join("shop");
  shop.host.learn = () => Promise.reject(new Error("disk full"));
  await cluster.join(hostOf("billing", [active("placed")]));
  await expect.poll(() => shop.logs).toMatchObject([{ level: "warn", message: expect.stringMatching(/store/) }]);
  delete shop.host.learn;
  await expect.poll(() => shop.host.owes("billing", "placed")).toBe(true);
});

test("after the registry's file is deleted, records and instances come back by themselves", async () => {
  const cluster = testCluster();
  const billing = await cluster.join(hostOf("billing", [active("placed")]), { announceIntervalMs: 3_600_000 });
  cluster.wipe();
  const shop = await cluster.join("shop");
  await expect.poll(() => shop.host.owes("billing", "placed")).toBe(true);
  await expect.poll(() => cluster.endpoints("billing")).toEqual([billing.url]);
});

test("a second store under one app name is refused, and replaceStore hands the name over", async () => {
  const cluster = testCluster();
  const old = await cluster.join(hostOf("billing", [active("kept", 9), active("dropped", 9)], "old-id"));
  const shop = await cluster.join("shop");
  const fresh = () => hostOf("billing", [active("kept", 1), active("added", 1)], "new-id");
  const refusal = { code: "conflict", message: expect.stringContaining('replaceStore: "old-id"') };
  await expect(cluster.join(fresh())).rejects.toMatchObject(refusal);
  await expect(cluster.join(fresh(), { replaceStore: "wrong-id" })).rejects.toMatchObject(refusal);
  expect(await cluster.endpoints("billing")).toEqual([old.url]);

  const heir = await cluster.join(fresh(), { replaceStore: "old-id" });
  const owed = () => ["kept", "added", "dropped"].filter((event) => shop.host.owes("billing", event));
  await expect.poll(owed).toEqual(["kept", "added"]);
  await expect.poll(() => cluster.endpoints("billing")).toEqual([heir.url]);
  expect(old.link.readiness()).toEqual({ state: "not-ready", detail: expect.stringContaining("new-id") });
  expect(warningsOf(old.logs)).toMatchObject([{ level: "error" }]);
});

test("a conflict found after the start stops an app from advertising and receiving, until it is gone", async () => {
  const cluster = testCluster();
  const [billing, shop] = [await cluster.join("billing"), await cluster.join("shop")];
  await cluster.write("billing", { app: "billing", store: "other", subscriptions: [] });
  await expect.poll(() => cluster.endpoints("billing")).toEqual([]);
  await cluster.list("billing", billing.url);
  expect(await shop.send("billing", message("a"))).toEqual({ kind: "held", reason: expect.stringMatching(/503/) });
  cluster.wipe();
  await expect.poll(() => cluster.endpoints("billing")).toEqual([billing.url]);
  expect(billing.link.readiness().state).toBe("ready");
});

test("with an unusable registry an app starts, learns nothing, logs once, and joins when it is mended", async () => {
  const cluster = testCluster();
  mkdirSync(cluster.path);
  const shop = await cluster.join("shop");
  expect([shop.link.readiness().state, shop.host.owed]).toEqual(["ready", undefined]);
  expect((await shop.send("billing", message("a"))).reason).toContain(cluster.path);
  rmSync(cluster.path, { recursive: true });
  await expect.poll(() => cluster.endpoints("shop")).toEqual([shop.url]);
  await expect.poll(() => shop.logs.map(({ level }) => level)).toEqual(["warn", "info"]);
  expect(shop.host.owed).toEqual([]);
});

test("with the registry down, delivery goes on to the last known endpoints, even after a restart", async () => {
  const cluster = testCluster();
  const registry = behindSwitch(cluster.registry);
  const [billing, shop] = [await cluster.join("billing"), await cluster.join("shop", { registry })];
  await shop.send("billing", message("a"));
  registry.isCut = true;
  while (registry.failures < 5) expect((await shop.send("billing", message("b"))).kind).toBe("answered");
  await shop.link.close();
  const restarted = await cluster.join(shop.host, { registry });
  expect((await restarted.send("billing", message("c"))).kind).toBe("answered");
  expect(billing.ids().at(-1)).toBe("c");
});

test("a lock on the registry's file is waited for off the event loop", async () => {
  const cluster = testCluster();
  await cluster.record("shop");
  const other = new Database(cluster.path);
  onTestFinished(() => void other.close());
  other.exec("BEGIN IMMEDIATE");
  const writing = cluster.write("shop", { written: true });
  await new Promise(setImmediate);
  expect(await cluster.record("shop")).toBe(null);
  other.exec("COMMIT");
  await writing;
  expect(await cluster.record("shop")).toEqual({ written: true });
});

test("changes are still seen where the bell file cannot be used", async () => {
  const cluster = testCluster();
  mkdirSync(`${cluster.path}-bell`);
  const shop = await cluster.join("shop");
  await cluster.join(hostOf("billing", [active("placed")]));
  await expect.poll(() => shop.host.owes("billing", "placed")).toBe(true);
  expect(shop.logs).toEqual([]);
});

test("a file that is no database is named in the error, and left alone", async () => {
  const cluster = testCluster();
  writeFileSync(cluster.path, "notes".repeat(100));
  await expect(cluster.record("shop")).rejects.toThrow(`${cluster.path} cannot be used: file is not a database`);
});

test("the registry's folder is made if it is missing", async () => {
  const cluster = testCluster();
  const shop = await cluster.join("shop", { registry: localRegistry(cluster.file("a/b/cluster.db")) });
  expect([shop.host.owed, shop.logs]).toEqual([[], []]);
});
