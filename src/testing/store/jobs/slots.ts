import assert from "node:assert/strict";
import type { Slotted } from "../../../durable/ports/slots.ts";
import { andThen } from "../../../flow/maybe.ts";
import { until } from "../../scenario.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { hour, message, placed } from "../samples.ts";

const slot = "it's\ta \\ slot ☃";
const inSlot = (id: string, changes: Partial<Slotted> = {}): Slotted => ({
  ...message(id),
  slot,
  delayMs: hour,
  ...changes,
});
const undo = (): never => assert.fail("Undo.");

/** Those of the ids that are in the store. */
async function kept(shop: Replica, letters: string): Promise<string> {
  const found = await Promise.all(Array.from(letters, async (id) => ((await shop.places(id)).length > 0 ? id : "")));
  return found.join("");
}

export const slotScenarios: StoreScenarios = {
  async "a slot holds one message for each app and event, and the status counts them"(shop, open) {
    const { slots, reports, outbox, inbox } = shop.view;
    await (await open("other")).view.slots.fill([inSlot("o")], "replace");
    await outbox.append([message("p", { delayMs: hour })]);
    await slots.fill([inSlot("a"), inSlot("b"), inSlot("c", { event: "paid" }), inSlot("d", { slot: "2" })], "replace");
    await slots.fill([inSlot("e"), inSlot("f", { slot: "3" }), inSlot("g", { slot: "3" })], "keep");
    assert.equal(await kept(shop, "abcdefg"), "bcdf");
    assert.deepEqual([await slots.cancel("placed", slot), await slots.cancel("placed", slot)], [true, false]);
    assert.equal(await kept(shop, "bcdf"), "cdf");
    const counts = [
      { event: "paid", waiting: 1 },
      { event: "placed", waiting: 2 },
    ];
    assert.deepEqual((await reports.status()).slots, counts);
    await inbox.forget(hour);
    const status = await reports.status();
    assert.deepEqual([status.slots, status.outbox.delayed], [counts, 4]);
  },

  async "a slot is free once its message is due, though that has not been relayed"(shop) {
    const { slots, reports, inbox } = shop.view;
    await shop.join(placed);
    await slots.fill([inSlot("a", { delayMs: 0 })], "replace");
    assert.equal(await slots.cancel("placed", slot), false);
    assert.deepEqual((await reports.status()).slots, []);
    await slots.fill([inSlot("b", { delayMs: 0 })], "replace");
    await slots.fill([inSlot("c", { delayMs: 0, slot: "2" }), inSlot("d")], "keep");
    await shop.relay();
    await inbox.forget(hour);
    assert.equal(await shop.drain(), "abc");
    assert.deepEqual((await reports.status()).slots, [{ event: "placed", waiting: 1 }]);
    assert.equal(await slots.cancel("placed", slot), true);
  },

  async "filling and cancelling commit or roll back with the transaction"(shop) {
    const { slots } = shop.view;
    const { connection } = shop;
    await connection.transaction((tx) => slots.fillIn(tx, [inSlot("a")], "replace"));
    await assert.rejects(
      connection.transaction((tx) => andThen(slots.fillIn(tx, [inSlot("b")], "replace"), undo)),
      /Undo/,
    );
    await assert.rejects(
      connection.transaction((tx) => andThen(slots.cancelIn(tx, "placed", slot), undo)),
      /Undo/,
    );
    await assert.rejects(async () => slots.cancelIn(connection.idleHandle, "placed", slot), {
      code: "not_in_transaction",
    });
    assert.equal(await kept(shop, "ab"), "a");
    const cancel = (): Promise<unknown> => connection.transaction((tx) => slots.cancelIn(tx, "placed", slot));
    assert.deepEqual([await cancel(), await cancel()], [true, false]);
    assert.equal(await kept(shop, "ab"), "");
  },

  async "replicas that fill one slot at once leave one message"(shop, open) {
    const replicas = [shop, await open()];
    const fills = Array.from("abcdef", (id, index) => {
      const { connection, view } = replicas[index % 2] as Replica;
      return connection.transaction((tx) => view.slots.fillIn(tx, [inSlot(id)], index % 3 ? "replace" : "keep"));
    });
    await Promise.all(fills);
    assert.equal((await kept(shop, "abcdef")).length, 1);
    assert.deepEqual((await shop.view.reports.status()).slots, [{ event: "placed", waiting: 1 }]);
  },

  async "a message that races its cancel is either cancelled or delivered"(shop, open) {
    const other = await open();
    await shop.join(placed);
    const letters = Array.from("abcdefghijklmnopqrstuvwxyz");
    await shop.view.slots.fill(
      letters.map((id, index) => inSlot(id, { slot: id, delayMs: 2 * index })),
      "replace",
    );
    const relayed = until(async () => (await shop.view.outbox.relay()) === Number.POSITIVE_INFINITY);
    let missed = "";
    for (const id of letters) if (!(await other.view.slots.cancel("placed", id))) missed += id;
    await relayed;
    assert.equal(await shop.drain(), missed);
  },
};
