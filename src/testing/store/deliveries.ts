import assert from "node:assert/strict";
import { maxBatch } from "../../durable/ports/remote.ts";
import { until } from "../scenario.ts";
import type { StoreScenarios } from "./replica.ts";
import { hour, ids, message, messages, seqs, toBilling } from "./samples.ts";

export const deliveryScenarios: StoreScenarios = {
  async "a delivery is the message, byte for byte"(shop) {
    const envelope = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const facts = { key: "'\\ ключ 🔑", priority: 2, group: "checkout" };
    await (await shop.join()).publish([message("a'", { ...toBilling, ...facts, envelope, ttlMs: hour })]);
    const [row] = await shop.batch();
    assert.ok(row?.ttlMs !== undefined && row.ttlMs > hour / 2 && row.ttlMs <= hour);
    const fresh = { origin: "shop", event: "placed", id: "a'", attempts: 0, unknownForMs: undefined };
    assert.deepEqual({ ...row }, { ...row, ...facts, ...fresh });
    assert.deepEqual(Buffer.from(row.envelope), envelope);
  },
  async "a lane has one owner until it leaves, and only the owner gets batches"(shop, open) {
    const twin = await (await open()).join();
    await (await shop.join()).publish(messages("a", toBilling));
    const won = await Promise.all([shop, twin].map(({ view, owner }) => view.deliveries.acquire("billing", owner)));
    assert.deepEqual(won.toSorted(), [false, true]);
    const [winner, loser] = won[0] ? [shop, twin] : [twin, shop];
    assert.equal(await loser.view.deliveries.next("billing", loser.owner, [], 10), undefined);
    await winner.view.instances.leave(winner.owner);
    assert.equal(await winner.view.deliveries.acquire("billing", winner.owner), false);
    const [row] = await loser.batch();
    assert.deepEqual([row?.id, row?.unknownForMs], ["a", undefined]);
  },
  async "what a dead owner could have been sending is unknown"(shop, open) {
    const twin = await (await open()).join();
    await (await shop.join()).publish(messages("a", toBilling));
    await shop.batch();
    await shop.lapse(twin);
    assert.equal(typeof (await twin.batch())[0]?.unknownForMs, "number");
    assert.equal(await shop.view.deliveries.next("billing", shop.owner, [], 10), undefined);
  },
  async "only an ack removes a delivery, and its number is not used again"(shop) {
    await (await shop.join()).publish(messages("abc", toBilling));
    const first = await shop.batch("billing", [], 2);
    assert.deepEqual([ids(first), ids(await shop.batch())], ["ab", "abc"]);
    const rest = await shop.batch("billing", seqs(first));
    assert.deepEqual([ids(rest), ids(await shop.batch("billing", seqs(rest)))], ["c", ""]);
    assert.deepEqual(await shop.view.deliveries.destinations(), []);
    await shop.publish(messages("d", toBilling));
    assert.equal(ids(await shop.batch("billing", seqs([...first, ...rest]))), "d");
  },
  async "batches go by priority, but a keyed delivery counts as normal"(shop) {
    const at = (id: string, priority: number, key?: string) => message(id, { ...toBilling, priority, key });
    await (await shop.join()).publish([at("e", 2), at("b", 2, "k"), at("c", 1), at("d", 0, "k"), at("a", 0)]);
    assert.equal(ids(await shop.batch()), "abcde");
  },
  async "a batch ends with the delivery that takes it past its bytes"(shop) {
    const envelope = Buffer.alloc(Math.ceil(maxBatch.bytes * 0.6));
    await (await shop.join()).publish(messages("abc", { ...toBilling, envelope }));
    assert.equal(ids(await shop.batch()), "ab");
  },
  async "failures are counted, and an unknown time keeps running"(shop) {
    await (await shop.join()).publish(messages("ab", toBilling));
    const { deliveries, reports } = shop.view;
    const both = seqs(await shop.batch());
    await deliveries.recordFailure("billing", both.slice(0, 1), "Timed out.", true);
    await until(async () => ((await shop.batch())[0]?.unknownForMs ?? 0) >= 100);
    await deliveries.recordFailure("billing", both.slice(0, 1), "Timed out.", true);
    await deliveries.recordFailure("billing", both, "Refused.", false);
    const [a, b] = await shop.batch();
    assert.ok((a?.unknownForMs ?? 0) >= 100);
    assert.deepEqual([a?.attempts, b?.attempts, b?.unknownForMs], [3, 1, undefined]);
    assert.equal((await reports.status()).destinations[0]?.heldBecause, "Refused.");
    await shop.batch("billing", both.slice(0, 1));
    assert.equal((await reports.status()).destinations[0]?.heldBecause, undefined);
  },
};
