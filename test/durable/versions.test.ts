import { describe, expect, test } from "vitest";
import { event, snooze } from "wirepact";
import { z } from "zod";
import { backends } from "../support/stores.ts";
import { becomes, quickly, refuse, system } from "./system.ts";

const V1 = z.object({ id: z.number(), key: z.string() });
const V2 = V1.extend({ currency: z.string() });
const partitionKey = ({ key }) => key;
const inEuros = (old) => ({ ...old, currency: "EUR" });
const second = (up) => event("placed", V2, { partitionKey, version: 2, previous: up && { 1: { schema: V1, up } } });
const [Old, New] = [event("placed", V1, { partitionKey }), second(inEuros)];
const order = { id: 1, key: "a" };

describe.each(backends)("on $name", (backend) => {
  test("a snooze rolls back its transaction, spends no attempt and keeps its key", async () => {
    const shop = await system(backend).node("shop");
    const Done = event("done", z.number());
    const [placed, done] = [shop.publisher(Old), shop.publisher(Done)];
    const runs = [];
    const handler = ({ id }, { tx, attempt }) => {
      const run = runs.push([id, attempt]);
      const finish = () => {
        if (run < 3) throw snooze(5);
      };
      const written = done.publishIn(tx, run);
      return written.then ? written.then(finish) : finish();
    };
    shop.on(Old, "orders", handler, { transactional: true, retry: { maxAttempts: 1 } });
    const committed = shop.on(Done, "audit");
    await shop.start();
    await placed.publishMany([order, { ...order, id: 2 }]);
    await expect.poll(() => committed.toSorted()).toEqual([3, 4]);
    expect(runs.join(" ")).toBe("1,1 1,1 1,1 2,1");
    expect(shop.app.logs.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
  });

  test("a ttl ends a snooze that outlasts it", async () => {
    const shop = await system(backend).node("shop");
    shop.on(Old, "orders", () => Promise.reject(snooze(3_600_000)));
    const { publish } = shop.publisher(Old);
    await shop.start();
    await publish(order, { ttlMs: 900 });
    expect(await shop.deadLetters(1)).toMatchObject([
      { attempts: 0, reason: expect.stringContaining("ttlMs ran out") },
    ]);
  });

  test("a newer version is held and logged once, and then goes in order to a replica that knows it", async () => {
    const { node } = system(backend);
    const [older, newer] = [await node("shop"), await node("shop")];
    const settings = { retry: { maxAttempts: 1 } };
    const ids = [];
    older.on(Old, "orders", ({ id }) => ids.push(id), settings);
    const seen = newer.on(New, "orders", ({ id }) => ids.push(id), settings);
    const [first, next] = [older.publisher(Old), older.publisher(New)];
    await older.start();
    await next.publish({ ...order, currency: "NOK" });
    await first.publishMany([
      { id: 2, key: "a" },
      { id: 3, key: "b" },
    ]);
    const warnings = () => older.app.logs.filter(({ level }) => level === "warn");
    await expect.poll(warnings).toMatchObject([{ hold: "newer-version", lane: "orders", event: "placed" }]);
    expect((await older.bus.status()).holds).toMatchObject([{ count: 1, cause: expect.stringContaining("version 2") }]);
    expect(older.app.logs.filter(({ message }) => message.includes("put off"))).toHaveLength(1);
    await newer.start();
    await becomes(ids, [3, 1, 2]);
    expect(seen[0]).toEqual({ ...order, currency: "NOK" });
    expect(await newer.bus.status()).toMatchObject({ holds: [], deadLetters: 0 });
  });

  test("the fault of an earlier version has the current shape", async () => {
    const shop = await system(backend).node("shop");
    const seen = shop.on(New, "orders", refuse);
    const faults = shop.faults(New);
    const { publish } = shop.publisher(Old, { faultsTo: "faults" });
    await shop.start();
    await publish(order);
    await expect.poll(() => faults).toMatchObject([{ data: inEuros(order) }]);
    expect(seen).toEqual([inEuros(order)]);
  });

  test("what cannot be brought up to date is a dead letter that says why, and is replayed once that is mended", async () => {
    const { node } = system(backend);
    const [broken, mended] = [await node("shop"), await node("shop")];
    const contracts = { throws: second(() => JSON.parse("{")), lacks: second((old) => old), none: second() };
    const seen = Object.entries(contracts).map(([group, contract]) => {
      broken.on(contract, group, undefined, { retry: quickly });
      return mended.on(New, group);
    });
    const { publish } = broken.publisher(Old);
    await broken.start();
    await publish(order);
    const letters = await broken.deadLetters(3);
    expect(Object.fromEntries(letters.map(({ group, reason }) => [group, reason]))).toEqual({
      throws: expect.stringContaining('The up for version 1 of event "placed" threw: '),
      lacks: expect.stringContaining('does not match the current schema, at "currency"'),
      none: expect.stringContaining('Version 1 of event "placed" has no entry in previous.'),
    });
    await broken.stop();
    await mended.start();
    await mended.bus.deadLetters.replay(letters.map(({ id }) => id));
    await becomes(seen, Array(3).fill([inEuros(order)]));
  });
});
