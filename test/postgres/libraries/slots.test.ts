import { expect, onTestFinished, test } from "vitest";
import { names, shops, undo } from "./shop.ts";

const shopOn = shops();
const later = { slot: "s", delayMs: 3_600_000 };

async function begin(shop, isolation = "read committed") {
  const tx = await shop.observer.connect();
  onTestFinished(() => tx.release(true));
  await tx.query(`BEGIN ISOLATION LEVEL ${isolation}; SELECT 1`);
  return tx;
}

test.each(names)("with %s, cancelIn says what it did, and shares its transaction's fate", async (name) => {
  const { store, noted } = await shopOn(name);
  await store.transaction((tx) => noted.publishIn(tx, "a", later));
  const undone = store.transaction(async (tx) => {
    await expect(noted.cancel("s")).rejects.toThrow("use cancelIn(tx, slot)");
    expect(await noted.cancelIn(tx, "s")).toBe(true);
    throw undo;
  });
  await expect(undone).rejects.toBe(undo);
  const twice = async (tx) => [await noted.cancelIn(tx, "s"), await noted.cancelIn(tx, "s")];
  expect(await store.transaction(twice)).toEqual([true, false]);
});

test("an open transaction holds back only the message that it has cancelled, until its savepoint is undone", async () => {
  const shop = await shopOn("pg");
  const tx = await begin(shop);
  await shop.noted.publish("held", { slot: "s", delayMs: 700 });
  await tx.query("SAVEPOINT mine");
  expect(await shop.noted.cancelIn(tx, "s")).toBe(true);
  const waiting = shop.noted.publish("next", later);
  await shop.noted.publish("other", { slot: "t", delayMs: 700 });
  await shop.noted.publishMany(["u", "w"], { ...later, slot: (text) => text });
  expect(await Promise.all(["u", "v", "w"].map((slot) => shop.noted.cancel(slot)))).toEqual([true, false, true]);
  await expect.poll(() => shop.seen).toEqual(["other"]);
  await tx.query("ROLLBACK TO mine");
  await waiting;
  await expect.poll(() => shop.seen).toEqual(["other", "held"]);
  expect(await shop.noted.cancel("s")).toBe(true);
});

test("at repeatable read, a slot that was relayed since is free, and one that was filled since is a conflict", async () => {
  const shop = await shopOn("pg");
  await shop.noted.publish("due", { slot: "s", delayMs: 200 });
  const tx = await begin(shop, "repeatable read");
  await expect.poll(() => shop.seen).toEqual(["due"]);
  expect(await shop.noted.cancelIn(tx, "s")).toBe(false);
  await shop.noted.publishIn(tx, "next", { ...later, ifPending: "keep" });
  await shop.noted.publish("first", { ...later, slot: "t" });
  await expect(shop.noted.publishIn(tx, "second", { ...later, slot: "t" })).rejects.toMatchObject({ code: "40001" });
});
