import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { z } from "zod";
import { gate } from "../../support/apps.ts";
import { Asked, hang, names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();
const Synced = event("synced", z.number());
const oneAttempt = { retry: { maxAttempts: 1 } };

describe.each(names)("with %s", (name) => {
  test("a handler that waits for a connection for longer than its timeout spends no attempt", async () => {
    const [begun, end, timedOut] = [gate(), gate(), gate()];
    const timeoutMs = 1000;
    const shop = await shopOn(name, {
      max: 1,
      subscription: { ...oneAttempt, timeoutMs },
      handler: (_, { tx, attempt }) => shop.add(tx, `attempt ${attempt}`),
      // A second group, which needs no connection, times out twice meanwhile.
      prepare(shop) {
        const clock = (_, ctx) => (ctx.attempt < 3 ? hang(ctx) : timedOut.open());
        shop.on(Asked, "clock", clock, { transactional: false, timeoutMs: timeoutMs * 0.6 });
      },
    });
    const holder = shop.transaction(async (tx) => {
      await shop.raw(tx, "SELECT 1");
      begun.open();
      await end.opened;
    });
    await begun.opened;
    await shop.asked.publish(1);
    await timedOut.opened;
    end.open();
    await holder;
    expect(await shop.effects()).toEqual({ rows: ["attempt 1"], notes: [], dead: 0 });
  });

  test("a slow group leaves a connection for another group, and one for the app", async () => {
    const [end, running] = [gate(), []];
    const shop = await shopOn(name, {
      max: 4,
      subscription: oneAttempt,
      handler: (_, { tx }) => shop.add(tx, "quick"),
      prepare(shop) {
        shop.synced = shop.app.publisher(Synced, { via: shop.bus });
        const slow = (id, { tx }) => running.push(id) && end.opened.then(() => shop.add(tx, "slow"));
        shop.on(Synced, "slow", slow, oneAttempt);
      },
    });
    onTestFinished(end.open);
    await shop.synced.publishMany([1, 2, 3, 4, 5, 6]);
    await expect.poll(() => running.length).toBeGreaterThanOrEqual(2);
    await shop.store.transaction(async (tx) => {
      await shop.asked.publish(1, { standalone: true });
      await expect.poll(() => shop.sql("SELECT label FROM entries")).toEqual([{ label: "quick" }]);
      await shop.add(tx, "app");
    });
    expect(running).toHaveLength(2);
    end.open();
    expect(await shop.effects()).toEqual({ rows: ["app", "quick", ...Array(6).fill("slow")], notes: [], dead: 0 });
  });

  test("pg's clients and prototype stay as pg made them", async () => {
    const methodsOf = (object) => Object.entries(Object.getOwnPropertyDescriptors(object));
    const prototypes = () => [pg.Client, pg.Query, pg.Connection, pg.Pool].map((kind) => methodsOf(kind.prototype));
    const [before, clients, overridden] = [prototypes(), new Set(), new Set()];
    const look = () => {
      expect(prototypes()).toEqual(before);
      for (const object of [...clients].flatMap((client) => [client, client.connection])) {
        const inherited = Object.getPrototypeOf(object);
        for (const key of Object.keys(object)) if (typeof inherited[key] === "function") overridden.add(key);
      }
    };
    const shop = await shopOn(name, {
      prepare: ({ pool }) => pool.on("connect", (client) => clients.add(client)),
      async handler(_, { tx, attempt }) {
        look();
        await shop.noted.publishIn(tx, "handled");
        look();
        if (attempt === 1) throw undo;
      },
    });
    await shop.asked.publish(1);
    await outcomeOf(() => shop.store.transaction(() => Promise.reject(undo)));
    expect(await shop.effects()).toEqual({ rows: [], notes: ["handled"], dead: 0 });
    look();
    expect([clients.size > 0, [...overridden]]).toEqual([true, []]);
  });
});
