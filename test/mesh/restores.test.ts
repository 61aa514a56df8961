import { randomUUID } from "node:crypto";
import Database from "better-sqlite3";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { consul } from "wirepact/consul";
import { durable } from "wirepact/durable";
import { localRegistry, mesh, postgresRegistry } from "wirepact/mesh";
import { z } from "zod";
import { startConsul } from "../servers/consul.ts";
import { recordingLogger, testApp } from "../support/apps.ts";
import { databaseAt, query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { backends, postgresUrl } from "../support/stores.ts";
import { key, never, warningsOf } from "./cluster.ts";

const Placed = event("orders.placed", z.number());
const [onSqlite, onPostgres] = backends;
const nextYear = Date.now() + 365 * 86_400_000;

let agent: Awaited<ReturnType<typeof startConsul>>;
beforeAll(async () => {
  agent = await startConsul();
  return agent.stop;
});

async function copyOf({ description: { kind, path, url } }) {
  if (kind === "sqlite") {
    const [source, copy] = [new Database(path), scratch()("copy.db")];
    await source.backup(copy).finally(() => source.close());
    return databaseAt({ kind, path: copy });
  }
  const [name, server] = [`copy_${randomUUID().slice(0, 8)}`, new URL("postgres", url).href];
  await query(server, `CREATE DATABASE ${name} TEMPLATE ${new URL(url).pathname.slice(1)}`);
  onTestFinished(() => query(server, `DROP DATABASE ${name} WITH (FORCE)`));
  return databaseAt({ kind, url: new URL(name, url).href });
}

/** Leaves the subscription's revision where a clock that is ahead would have put it. */
async function runAhead(database) {
  const view = await database.store().open("billing", recordingLogger());
  await view.routes.outbid(Placed.name, nextYear);
  await view.close({ release: true });
}

describe.each([
  { on: "the local registry", backend: onSqlite, registryOf: () => localRegistry(scratch()("cluster.db")) },
  { on: "the PostgreSQL registry", backend: onPostgres, registryOf: async () => postgresRegistry(await postgresUrl()) },
  { on: "Consul", backend: onSqlite, registryOf: () => consul({ url: agent.url }) },
])("on $on and $backend.name", ({ backend, registryOf }) => {
  async function system() {
    const registry = await registryOf();
    const [billingData, shopData] = [await backend.database(), await backend.database()];
    let cluster = `c-${randomUUID()}`;
    const prepare = (name, database) => {
      const bus = durable({ store: database.store(), remote: mesh({ cluster, key, registry }) });
      return { bus, app: testApp(name, { transports: [bus] }) };
    };
    async function billing(database = billingData, { subscribes = true } = {}) {
      const { app, bus } = prepare("billing", database);
      const seen = [];
      if (subscribes) app.subscribe(Placed, (n) => void seen.push(n), { via: bus, group: "invoices" });
      await app.start();
      return { app, bus, seen };
    }
    async function shop() {
      const { app, bus } = prepare("shop", shopData);
      const placed = app.publisher(Placed, { via: bus });
      // With a group of its own, nothing is kept as unrouted for a subscriber that it does not know.
      app.subscribe(Placed, () => {}, { via: bus, group: "mail" });
      await app.start();
      const lane = async () => (await bus.status()).destinations.find(({ destination }) => destination === "billing");
      return { app, bus, placed, lane, isOwing: async () => (await lane())?.events.length > 0 };
    }
    async function backUp() {
      await (await billing()).app.stop();
      return copyOf(billingData);
    }
    async function retire(database = billingData) {
      const { app, bus } = await billing(database, { subscribes: false });
      await bus.retire("invoices");
      return app;
    }
    /** To apps that start from now on, the registry is empty. */
    function wipe() {
      cluster = `c-${randomUUID()}`;
    }
    return { billingData, billing, shop, backUp, retire, wipe };
  }

  async function expectDelivery(shop, billing) {
    await shop.placed.publish(7);
    for (const { bus } of [shop, billing]) await bus.flush();
    expect(billing.seen).toEqual([7]);
  }

  test("what is published as soon as a new subscriber has started reaches it", async () => {
    const { shop, billing } = await system();
    const [publisher, subscriber] = [await shop(), await billing()];
    await expectDelivery(publisher, subscriber);
    expect([publisher, subscriber].flatMap(({ app }) => warningsOf(app.logs))).toEqual([]);
  });

  test("a restored subscriber outranks the registry's tombstone, from a clock that was ahead", async () => {
    const { shop, billing, billingData, backUp, retire } = await system();
    const backup = await backUp();
    await runAhead(billingData);
    await (await retire()).stop();
    await expectDelivery(await shop(), await billing(backup));
  });

  test.for(["publisher", "subscriber"])(
    "so it does one that a wipe left only at the publisher, if the %s starts first",
    async (first) => {
      const { shop, billing, billingData, backUp, retire, wipe } = await system();
      const backup = await backUp();
      await runAhead(billingData);
      await (await retire()).stop();
      await (await shop()).app.stop();
      wipe();
      const early = first === "subscriber" ? await billing(backup) : undefined;
      await expectDelivery(await shop(), early ?? (await billing(backup)));
    },
  );

  test("a destination that was retired is owed again when it runs", async () => {
    const { shop, billing } = await system();
    await (await billing()).app.stop();
    const publisher = await shop();
    await publisher.placed.publish(1);
    await expect.poll(async () => (await publisher.lane()).heldBecause).toMatch(/no live instance/);
    await publisher.bus.retireDestination("billing");
    await expectDelivery(publisher, await billing());
  });

  test("a retirement after a restore ends a subscription of a higher revision, through a wipe too", async () => {
    const { shop, billing, billingData, backUp, retire, wipe } = await system();
    const backup = await backUp();
    await runAhead(billingData);
    await (await billing()).app.stop();
    await (await shop()).app.stop();
    wipe();
    const publisher = await shop();
    expect(await publisher.isOwing()).toBe(true);
    await retire(backup);
    await expect.poll(publisher.isOwing).toBe(false);
  });

  test("a copy is refused beside replicas, and starts once they have stopped", async () => {
    const { shop, billing, backUp } = await system();
    const copy = await backUp();
    const replicas = await Promise.all([billing(), billing()]);
    const refusal = { code: "conflict", message: expect.stringMatching(/is a copy.*stop the other processes/) };
    await expect(billing(copy)).rejects.toMatchObject(refusal);
    expect(replicas.flatMap(({ app }) => warningsOf(app.logs))).toEqual([]);
    await Promise.all(replicas.map(({ app }) => app.stop()));
    await expectDelivery(await shop(), await billing(copy));
  });

  test("of a store and its copy that start together, exactly one runs", async () => {
    const { shop, billing, backUp } = await system();
    const copy = await backUp();
    const starts = await Promise.allSettled([billing(), billing(copy)]);
    expect(starts.map(({ reason }) => reason?.code).toSorted()).toEqual(["conflict", undefined]);
    await expectDelivery(await shop(), starts.find(({ value }) => value).value);
  });
});

test("Consul hides an address with a path from the query of 0.1.0, which would post to it without the path", async () => {
  const session = consul({ url: agent.url }).open("paths");
  onTestFinished(() => session.close());
  for (const [id, url] of Object.entries({ bare: "http://127.0.0.1:7001", path: "http://127.0.0.1:7002/in" })) {
    await session.register({ id, app: "mounted", protocol: "mesh", url, ttlMs: 10_000 }, never);
  }
  const answer = await fetch(`${agent.url}/v1/health/service/mounted?passing=true&tag=wirepact-mesh`);
  expect(await answer.json()).toMatchObject([{ Service: { Port: 7001 } }]);
});
