import { once } from "node:events";
import { connect, createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { postgresRegistry } from "wirepact/mesh";
import { postgres } from "wirepact/postgres";
import { z } from "zod";
import { type PostgresServer, startPostgres } from "../servers/postgres.ts";
import { testApp } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { run } from "../tools/cli-inline.ts";

const Placed = event("placed", z.number());
const never = new AbortController().signal;
/** pg closes any idle connection after 10 s. */
const beforeIdleTimeout = { timeout: 8000 };
const servers: Record<string, PostgresServer> = {};

async function shopOn(url) {
  const app = testApp("shop");
  const bus = durable({ store: postgres(url) });
  const handled = [];
  app.subscribe(Placed, (id) => void handled.push(id), { via: bus, group: "packing" });
  const placed = app.publisher(Placed, { via: bus });
  await app.start();
  return { app, bus, placed, handled };
}

function registryOn(url) {
  const session = postgresRegistry(url).open("prod");
  onTestFinished(() => session.close());
  return session;
}

beforeAll(async () => {
  const primary = await startPostgres();
  servers.primary = primary;
  const store = await postgres(primary.url).open("shop");
  await store.close({ release: true });
  const registry = postgresRegistry(primary.url).open("prod");
  await registry.swap("shop", "record", undefined, never);
  await registry.close();
  servers["a standby"] = await startPostgres({ standbyOf: primary });
  const fenced = await startPostgres({ standbyOf: primary, settings: { default_transaction_read_only: true } });
  servers["a fenced primary"] = fenced;
  await query(fenced.url, "SELECT pg_promote()");
});
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())));

/** One address for several servers. Moving it leaves the connections that it has, as a change in DNS does. */
async function addressOf(first) {
  const open = new Map();
  const address = {
    url: "",
    target: first,
    cut: () => {
      for (const socket of open.keys()) socket.destroy();
    },
    connectionsTo: (server) => [...open.values()].filter((each) => each === server).length,
  };
  const line = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: address.target.port, host: "127.0.0.1", noDelay: true });
    open.set(near, address.target);
    near.on("close", () => open.delete(near));
    near.on("error", () => {}).on("close", () => far.destroy());
    far.on("error", () => {}).on("close", () => near.destroy());
    near.pipe(far).pipe(near);
  });
  await once(line.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    line.close();
    address.cut();
  });
  address.url = `postgres://postgres@127.0.0.1:${line.address().port}/postgres`;
  return address;
}

const listeners = async () =>
  (await query(servers.primary.url, "SELECT FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")).length;

describe.each(["a standby", "a fenced primary"])("when the address leads to %s", (kind) => {
  test("the app says so, and works again as soon as the address leads to the primary", async () => {
    const address = await addressOf(servers.primary);
    const { app, bus, placed, handled } = await shopOn(address.url);
    await expect.poll(listeners).toBe(1);

    address.target = servers[kind];
    address.cut();
    await expect.poll(async () => JSON.stringify(await app.readiness())).toContain("the server is read-only");
    expect((await app.readiness()).ready).toBe(false);
    await expect(placed.publish(0)).rejects.toMatchObject({ code: "unavailable", message: /read-only/ });
    await Promise.all([bus.status(), bus.status(), bus.status()]);

    address.target = servers.primary;
    await expect.poll(() => address.connectionsTo(servers[kind]), beforeIdleTimeout).toBe(0);
    await Promise.all([1, 2, 3].map((id) => placed.publish(id)));
    await expect.poll(() => handled.toSorted()).toEqual([1, 2, 3]);
    expect((await app.readiness()).ready).toBe(true);
    await expect.poll(listeners).toBe(1);
  });

  test("the store keeps no connection that has only read", async () => {
    const address = await addressOf(servers[kind]);
    const store = await postgres(address.url).open("shop");
    onTestFinished(() => store.close({ release: true }));
    expect(await store.reports.status()).toMatchObject({ app: "shop" });
    await expect.poll(() => address.connectionsTo(servers[kind]), beforeIdleTimeout).toBe(0);
    address.target = servers.primary;
    await store.reports.ping();
  });

  test("the registry keeps no connection that has only read", async () => {
    const address = await addressOf(servers[kind]);
    const registry = registryOn(address.url);
    expect(await registry.read("shop", never)).toMatchObject({ text: "record" });
    address.target = servers.primary;
    expect(await registry.swap(kind, "record", undefined, never)).toBe(true);
  });

  test("the command still reads", async () => {
    expect(await run(["status", servers[kind].url])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("shop"),
    });
  });
});

test("readiness follows a server that turns read-only under open connections, and back", async () => {
  const { app } = await shopOn(servers.primary.url);
  for (const isReadOnly of [true, false]) {
    await query(servers.primary.url, `ALTER SYSTEM SET default_transaction_read_only = ${isReadOnly}`);
    await query(servers.primary.url, "SELECT pg_reload_conf()");
    await expect.poll(async () => (await app.readiness()).ready).toBe(!isReadOnly);
  }
});
