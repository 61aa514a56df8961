import { describe, expect, test } from "vitest";
import { event } from "wirepact";
import { z } from "zod";
import { backends } from "../support/stores.ts";
import { becomes, system } from "./system.ts";

const [Viewed, Paid] = ["viewed", "paid"].map((name) => event(name, z.number(), { partitionKey: (id) => id }));

const logged = ({ app }, level) => app.logs.filter((line) => line.hold !== undefined && line.level === level);
const holds = async ({ bus }) => (await bus.status()).holds;

describe.each(backends)("holds, on $name", (backend) => {
  test("keys behind an event that a deploy stopped handling are shown and logged, until it is retired", async () => {
    const { node } = system(backend);
    const [before, after] = [await node("shop"), await node("shop")];
    for (const each of [Viewed, Paid]) before.on(each, "orders");
    const seen = after.on(Paid, "orders");
    const [viewed, paid] = [after.publisher(Viewed), after.publisher(Paid)];
    await before.start();
    await before.stop();
    await after.start();
    await viewed.publishMany([1, 2, 3]);
    await paid.publishMany([1, 2]);
    const place = { lane: "orders", event: "viewed" };
    const remedy = 'retire("orders", { event: "viewed" })';
    await expect
      .poll(() => logged(after, "warn"))
      .toMatchObject([{ hold: "unhandled", ...place, message: expect.stringContaining(remedy) }]);
    expect(await holds(after)).toMatchObject([{ kind: "unhandled", ...place, count: 3, blockedKeys: 2 }]);
    await after.bus.retire("orders", { event: "viewed" });
    await expect.poll(() => seen.toSorted()).toEqual([1, 2]);
    await expect.poll(() => logged(after, "info")).toMatchObject([place]);
    expect([await holds(after), logged(after, "warn").length]).toEqual([[], 1]);
  });

  test("a reused id and a dropped message are logged once by the process that was running, and a resend is not", async () => {
    const { node } = system(backend);
    const [shop, later] = [await node("shop", { unrouted: "drop" }), await node("shop")];
    const seen = shop.on(Paid, "orders");
    const [viewed, paid] = [shop.publisher(Viewed), shop.publisher(Paid)];
    later.publisher(Paid);
    await shop.start();
    for (const trace of ["first", "again"]) await paid.publish(1, { id: "order-1", headers: { trace } });
    await shop.bus.flush();
    expect(await holds(shop)).toEqual([]);
    for (const other of [2, 3]) await paid.publish(other, { id: "order-1" });
    await viewed.publish(1);
    await shop.bus.flush();
    await becomes(seen, [1]);
    await shop.stop();
    expect(
      logged(shop, "warn")
        .map(({ hold }) => hold)
        .sort(),
    ).toEqual(["dropped", "reused-id"]);
    await later.start();
    expect(await holds(later)).toMatchObject([
      { kind: "dropped", event: "viewed", count: 1 },
      { kind: "reused-id", event: "paid", count: 2, cause: expect.stringContaining("order-1 from shop") },
    ]);
    await later.stop();
    expect(logged(later, "warn")).toEqual([]);
  });
});
