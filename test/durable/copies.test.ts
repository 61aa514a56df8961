import { describe, expect, test } from "vitest";
import { faultOf } from "wirepact";
import { durable } from "wirepact/durable";
import { localRegistry, mesh } from "wirepact/mesh";
import { sqlite } from "wirepact/sqlite";
import { harness, transportSuite } from "wirepact/testing";
import { recordingLogger, testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { backends } from "../support/stores.ts";
import { clusterKey, Noted, numbered, Placed, perKey, range } from "./events.ts";
import { launch } from "./launch.ts";
import { becomes, fail, quickly, storeLine, system } from "./system.ts";

const copies = "wirepact:copies";
const clean = (instances) => ({
  groups: [{ group: copies, instances, waiting: 0 }],
  unrouted: [],
  holds: [],
  deadLetters: 0,
});

describe.each(backends)("subscriptions with no group, on $name", (backend) => {
  test("two replicas each see all 160 updates in key order, and one that comes after both sees no history", async () => {
    const { node } = system(backend, { isMeshed: true });
    const [shop, one, two] = [await node("shop"), await node("web"), await node("web")];
    const placed = shop.publisher(Placed);
    await shop.start();
    await placed.publish(numbered(-1));
    await shop.bus.flush();
    const batched = [];
    const lists = [one.on(Placed), one.on(Placed), two.on(Placed), batched];
    two.app.subscribeMany(Placed, (updates) => void batched.push(...updates), { via: two.bus });
    await Promise.all([one.start(), two.start()]);
    const updates = range(160).map(numbered);
    await placed.publishMany(updates.slice(0, 150));
    for (const update of updates.slice(150, 159)) await placed.publish(update);
    await placed.publish(updates[159], { to: { app: "web" } });
    for (const { bus } of [shop, one, two]) await bus.flush();
    for (const seen of lists) expect(perKey(seen)).toEqual(perKey(updates));
    expect(await one.bus.status()).toMatchObject(clean(2));

    await Promise.all([one.stop(), two.stop()]);
    await placed.publish(numbered(160));
    await expect.poll(() => shop.destination("web")).toMatchObject({ waiting: 1 });
    const three = await node("web");
    const seen = three.on(Placed);
    await three.start();
    await placed.publish(numbered(161));
    for (const { bus } of [shop, three]) await bus.flush();
    expect(seen).toEqual([numbered(161)]);
    expect(await three.bus.status()).toMatchObject(clean(1));
    expect((await shop.bus.status()).unrouted).toMatchObject([{ event: "placed", waiting: 1 }]);
  });

  test("a killed replica's copies are cleared, with no dead letter, fault or hold", async () => {
    const apps = system(backend);
    const child = await launch(apps, "web", { role: "stuckCopy" });
    const web = await apps.node("web", { leaseMs: 500 });
    const [seen, faults] = [web.on(Placed), web.faults(Placed)];
    const placed = web.publisher(Placed, { faultsTo: "faults" });
    await web.start();
    await becomes(child.lines, ["up"]);
    await placed.publishMany(range(160).map(numbered));
    await expect.poll(() => child.lines.length).toBe(1 + 7);
    await expect.poll(() => web.group(copies)).toMatchObject({ instances: 2, waiting: 160, running: 7 });
    expect(await child.kill("SIGKILL")).toBe("SIGKILL");
    await expect.poll(() => web.group(copies)).toMatchObject({ instances: 1, waiting: 0 });
    await web.bus.flush();
    expect(await web.bus.status()).toMatchObject({ unrouted: [], holds: [], deadLetters: 0 });
    expect([seen.length, faults]).toEqual([160, []]);
  });

  test("a replica that was silent past its lease subscribes again, and logs the gap", async () => {
    const { node } = system(backend);
    const [line, logger] = [storeLine(), recordingLogger()];
    const silent = await node("web", { leaseMs: 200, wrapStore: line.wrapStore, appOptions: { logger } });
    const other = await node("web", { leaseMs: 200 });
    const seen = silent.on(Noted);
    const noted = other.publisher(Noted);
    await Promise.all([silent.start(), other.start()]);
    line.state = "cut";
    await noted.publish("missed");
    await expect.poll(() => other.bus.status()).toMatchObject(clean(0));
    line.state = "up";
    await expect.poll(() => JSON.stringify(logger.lines)).toContain("They are subscribed again.");
    await noted.publish("new");
    await becomes(seen, ["new"]);
  });

  test("old outbox messages are not copied, a failing copy is dropped, and an operator can only retire them", async () => {
    const { node } = system(backend);
    const script = await node("web");
    const early = script.publisher(Placed);
    await script.start({ workers: false });
    await early.publish(numbered(-1));
    const web = await node("web");
    const seen = web.on(Placed, undefined, ({ n }) => n === 0 && fail(), { retry: quickly });
    const faults = web.faults(Placed);
    const placed = web.publisher(Placed, { faultsTo: "faults" });
    await web.start();
    await placed.publishMany([numbered(0), numbered(7)]);
    await becomes(seen, [0, 0, 0, 7].map(numbered));
    await web.bus.flush();
    const { holds, deadLetters } = await web.bus.status();
    expect(holds.map(({ kind, count }) => `${kind} ${count}`)).toEqual(["unrouted 1", "failed-copy 1"]);
    expect([deadLetters, faults]).toEqual([0, []]);

    await expect(web.bus.pause(copies)).rejects.toThrow("have no group");
    await expect(web.bus.retire("faults", { moveTo: copies })).rejects.toThrow("have no group");
    await expect(web.bus.retire(copies)).rejects.toThrow("A live process still handles");
    await web.stop();
    await script.bus.retire(copies);
    expect((await script.bus.status()).groups).toMatchObject([{ group: "faults" }]);
  });
});

describe("the transport suite, on the mesh", () => {
  const { semantics } = durable({ store: sqlite(":memory:") });
  const scenarios = transportSuite(semantics, () => {
    const file = scratch();
    const [path, registry] = [file("apps.db"), localRegistry(file("cluster.db"))];
    const side = () => durable({ store: sqlite(path), remote: mesh({ cluster: "test", key: clusterKey, registry }) });
    return { server: side, client: side };
  });
  for (const { name, run } of scenarios.filter(({ name }) => name.startsWith("pubSub")))
    test(name, () => expect(run()).resolves.toBeUndefined());
});

test("what needs a group is refused by name", async () => {
  const via = durable({ store: sqlite(":memory:") });
  const app = testApp("web");
  app.subscribe(Noted, fail, { via, transactional: true });
  app.subscribe(Noted, fail, { via, limit: { concurrency: 1 } });
  app.subscribe(faultOf(Noted), fail, { via });
  await expect(app.start()).rejects.toThrow(/transactional but has no group.*limit but no group.*a fault goes only/s);
});

test("on the harness, a failing copy holds up no other, and makes no fault", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const app = testApp("web");
  const [seen, faults] = [[], []];
  app.subscribe(Placed, fail, { via, retry: quickly });
  app.subscribe(Placed, ({ n }) => void seen.push(n), { via });
  app.subscribe(faultOf(Placed), (fault) => void faults.push(fault), { via, group: "faults" });
  const placed = app.publisher(Placed, { via, faultsTo: "faults" });
  await app.start();
  await placed.publishMany([numbered(0), numbered(7)]);
  await via.settled();
  expect(seen).toEqual([0, 7]);
  await via.advance(1000);
  expect([via.deadLetters().length, faults]).toEqual([2, []]);
});
