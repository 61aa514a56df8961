import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Instance, Registry, RegistrySession, Snapshot } from "../mesh/registry.ts";
import { type Scenario, scenariosOf, until } from "./scenario.ts";

/** A registry made for one scenario. */
export interface RegistryFixture {
  readonly registry: Registry;
  /** Makes the registry lose all that it holds, while sessions are open. */
  wipe(): void | Promise<void>;
  dispose?(): void | Promise<void>;
}

interface Stage {
  /** Two sessions in one cluster, as two processes would have. */
  readonly one: RegistrySession;
  readonly two: RegistrySession;
  /** A session in a cluster whose name starts with the name of theirs. */
  readonly outsider: RegistrySession;
  readonly signal: AbortSignal;
  wipe(): void | Promise<void>;
}

/** What every registry must do. */
export function registrySuite(create: () => RegistryFixture | Promise<RegistryFixture>): Scenario[] {
  return scenariosOf({ ...recordScenarios, ...catalogScenarios }, async (play) => {
    const fixture = await create();
    const cluster = `c-${randomUUID()}`;
    const open = (name: string): RegistrySession => fixture.registry.open(name);
    const sessions = { one: open(cluster), two: open(cluster), outsider: open(`${cluster}-2`) };
    const ending = new AbortController();
    try {
      await play({ ...sessions, signal: ending.signal, wipe: () => fixture.wipe() });
    } finally {
      ending.abort();
      await Promise.all(Object.values(sessions).map((session) => session.close()));
      await fixture.dispose?.();
    }
  });
}

type Scenarios = Readonly<Record<string, (stage: Stage) => Promise<void>>>;

const recordScenarios: Scenarios = {
  async "an empty registry loads at once, with no records"({ one, signal }) {
    assert.deepEqual((await one.watch(undefined, signal)).records, []);
    assert.equal(await one.read("shop", signal), undefined);
  },

  async "a record of several hundred kilobytes is read back as it was written"({ one, two, signal }) {
    const text = `{"a":"'; -- é🙂\\n${"x".repeat(400_000)}"}`;
    assert.equal(await one.swap("shop", text, undefined, signal), true);
    const record = await two.read("shop", signal);
    assert.deepEqual([record?.app, record?.text], ["shop", text]);
    assert.equal(await two.read("sho", signal), undefined);
  },

  async "a swap succeeds only from the current version"({ one, two, signal }) {
    await one.swap("shop", "first", undefined, signal);
    const first = (await one.read("shop", signal))?.version;
    assert.equal(await two.swap("shop", "created again", undefined, signal), false);
    assert.equal(await two.swap("shop", "second", first, signal), true);
    assert.equal(await one.swap("shop", "stale", first, signal), false);
    assert.equal(await one.swap("absent", "stale", first, signal), false);
    assert.equal((await one.read("shop", signal))?.text, "second");
  },

  async "of many swaps from one version, exactly one wins"({ one, two, signal }) {
    for (let round = 0; round < 2; round++) {
      const version = (await one.read("shop", signal))?.version;
      const swaps = [one, two, one, two].map((session, n) => session.swap("shop", `${round}.${n}`, version, signal));
      const wins = await Promise.all(swaps);
      assert.equal(wins.filter(Boolean).length, 1);
      assert.equal((await one.read("shop", signal))?.text, `${round}.${wins.indexOf(true)}`);
    }
  },

  async "a watch waits for a change, and then gives every record"({ one, two, signal }) {
    await one.swap("shop", "s", undefined, signal);
    const { cursor } = await two.watch(undefined, signal);
    const watching = two.watch(cursor, signal);
    for (let trips = 0; trips < 20; trips++) await one.read("shop", signal);
    await one.swap("billing", "b", undefined, signal);
    assert.deepEqual(textsOf(await watching), { billing: "b", shop: "s" });
  },

  async "a change between two watches is not missed"({ one, two, signal }) {
    await one.swap("shop", "1", undefined, signal);
    const { cursor, records } = await two.watch(undefined, signal);
    await one.swap("shop", "2", records[0]?.version, signal);
    assert.deepEqual(textsOf(await two.watch(cursor, signal)), { shop: "2" });
  },

  async "a watch ends when its signal aborts"({ one, signal }) {
    const { cursor } = await one.watch(undefined, signal);
    const controller = new AbortController();
    const watching = one.watch(cursor, controller.signal);
    controller.abort();
    await assert.rejects(watching);
  },

  async "clusters do not see each other"({ one, outsider, signal }) {
    await outsider.swap("shop", "theirs", undefined, signal);
    await outsider.register(instance("shop", 7001), signal);
    assert.deepEqual((await one.watch(undefined, signal)).records, []);
    assert.deepEqual(await one.endpoints("shop", "mesh", signal), []);
    assert.equal(await one.swap("shop", "ours", undefined, signal), true);
  },

  async "sessions see a wipe, and go on working after it"({ one, two, signal, wipe }) {
    const shop = instance("shop", 7001);
    await one.swap("shop", "before", undefined, signal);
    await one.register(shop, signal);
    const { cursor } = await two.watch(undefined, signal);
    await wipe();
    await until(async () => (await one.heartbeat(shop, signal).catch(() => undefined)) === false);
    assert.equal(await one.swap("billing", "after", undefined, signal), true);
    assert.deepEqual(textsOf(await until(() => two.watch(cursor, signal).catch(() => undefined))), {
      billing: "after",
    });
  },
};

const catalogScenarios: Scenarios = {
  async "replicas are listed side by side, by app and protocol"({ one, two, signal }) {
    const first = instance("shop", 7001);
    const others = [instance("shop", 7002), instance("billing", 7003), instance("shop", 7004, { protocol: "rest" })];
    for (const each of [first, first, ...others]) await one.register(each, signal);
    assert.deepEqual((await two.endpoints("shop", "mesh", signal)).toSorted(), [urlAt(7001), urlAt(7002)]);
    assert.deepEqual(await two.endpoints("shop", "rest", signal), [urlAt(7004)]);
    assert.deepEqual(await two.endpoints("shop", "grpc", signal), []);
  },

  async "of two instances that register together and then look, at least one sees the other"({ one, two, signal }) {
    const counts = [one, two].map(async (session, n) => {
      await session.register(instance("shop", 7001 + n), signal);
      return (await session.endpoints("shop", "mesh", signal)).length;
    });
    assert.equal(Math.max(...(await Promise.all(counts))), 2);
  },

  async "an endpoint keeps its scheme, host, port and path"({ one, signal }) {
    const urls = ["http://[fd00::5]:7001", "https://shop.internal:7002", "https://shop.internal:7002/Apps/shop"];
    for (const url of urls) await one.register(instance("shop", 0, { url }), signal);
    assert.deepEqual((await one.endpoints("shop", "mesh", signal)).toSorted(), urls);
  },

  async "deregistering removes one instance and leaves the app's record"({ one, two, signal }) {
    const [leaving, staying] = [instance("shop", 7001), instance("shop", 7002)];
    await one.swap("shop", "kept", undefined, signal);
    for (const each of [leaving, staying]) await one.register(each, signal);
    for (const each of [leaving, leaving]) await one.deregister(each, signal);
    assert.deepEqual(await two.endpoints("shop", "mesh", signal), [staying.url]);
    assert.equal(await one.heartbeat(leaving, signal), false);
    assert.equal((await two.read("shop", signal))?.text, "kept");
  },

  async "an instance lapses without heartbeats, and a heartbeat brings it back"({ one, two, signal }) {
    const shop = instance("shop", 7001, { ttlMs: 500 });
    const listed = async (): Promise<number> => (await two.endpoints("shop", "mesh", signal)).length;
    await one.register(shop, signal);
    await until(async () => (await listed()) === 0);
    await until(async () => (await one.heartbeat(shop, signal)) && (await listed()) === 1);
  },
};

function instance(app: string, port: number, overrides: Partial<Instance> = {}): Instance {
  return { id: randomUUID(), app, protocol: "mesh", url: urlAt(port), ttlMs: 60_000, ...overrides };
}

function urlAt(port: number): string {
  return `http://127.0.0.1:${port}`;
}

function textsOf({ records }: Snapshot): Record<string, string> {
  return Object.fromEntries(records.map(({ app, text }) => [app, text]));
}
