import assert from "node:assert/strict";
import { markUnknown, unseal } from "../../durable/outbox/envelope.ts";
import type { RowFilter } from "../../durable/ports/reports.ts";
import type { Stranded } from "../../durable/ports/rows.ts";
import type { Search } from "../../durable/ports/store.ts";
import { until } from "../scenario.ts";
import type { Replica, StoreScenarios } from "./replica.ts";
import { audit, hour, ids, message, messages, newLetter, placed, toBilling } from "./samples.ts";

const allOfBilling: Search = { kind: "destination", destination: "billing", onlyExpired: false };

function found({ view }: Replica, search: Search, count: number): Promise<readonly Stranded[]> {
  return until(async () => {
    const rows = await view.deadLetters.stranded(search);
    return rows.length >= count && rows.toSorted((one, other) => one.id.localeCompare(other.id));
  });
}

/** Buries the rows, and gives the ids of their dead letters. */
async function bury({ view }: Replica, rows: readonly Stranded[]): Promise<string[]> {
  const letters = rows.map(({ stage, seq }) => newLetter(stage, seq));
  await view.deadLetters.bury(letters);
  return letters.map(({ id }) => id);
}

export const deadLetterScenarios: StoreScenarios = {
  async "a dead row frees its key and sends one fault; its replay is at the tail of that group alone"(shop) {
    const { deadLetters } = shop.view;
    await (await shop.join(placed, audit)).receive(messages("ab", { key: "k", ttlMs: hour }));
    const { seq } = await shop.claimOne();
    await shop.exchange([{ kind: "retry", seq, delayMs: 0, reason: "Once." }], 1);
    const order = newLetter("inbox", seq, { fault: message("f"), outcome: "unknown" });
    await deadLetters.bury([order]);
    assert.deepEqual(await deadLetters.list({}, undefined, 9), [], "A claimed row was buried.");
    await shop.exchange([{ kind: "dead", seq, letter: order }]);
    await deadLetters.bury([{ ...order, id: newLetter("inbox", seq).id }]);
    assert.deepEqual(await shop.places("f"), ["outbox waiting"]);
    const [letter] = await deadLetters.list({}, undefined, 9);
    const { id, stage, reason, attempts, outcome, correlationId } = order;
    const facts = {
      messageId: "a",
      origin: "shop",
      event: "placed",
      key: "k",
      group: "invoices",
      destination: undefined,
    };
    assert.deepEqual({ ...letter }, { ...letter, ...facts, id, stage, reason, attempts, outcome, correlationId });
    assert.deepEqual([await deadLetters.replay([id, id]), await deadLetters.replay([id])], [1, 0]);
    const next = await shop.claimOne();
    const [again] = (await shop.exchange([{ kind: "handled", seq: next.seq }], 1)).rows;
    assert.deepEqual([next.id, again?.id, again?.attempts, again?.ttlMs], ["b", "a", 0, undefined]);
    assert.equal(await shop.drain(audit), "ab");
  },
  async "expired rows are found in every stage but delivery, unless claimed, and can be replayed"(shop) {
    const ttlMs = 1;
    await (await shop.join(placed)).receive(messages("x", { ttlMs }));
    await shop.claimOne();
    await shop.receive([
      message("a", { ttlMs }),
      message("b", { ttlMs, event: "other" }),
      message("y", { ttlMs: hour }),
    ]);
    await shop.publish([
      message("d", { ...toBilling, event: "sent", ttlMs }),
      message("z", { ...toBilling, event: "sent" }),
    ]);
    await shop.view.outbox.append(messages("c", { ttlMs }), undefined);
    const rows = await found(shop, { kind: "expired" }, 3);
    assert.deepEqual(
      rows.map(({ id, stage }) => `${id} ${stage}`),
      ["a inbox", "b unrouted", "c outbox"],
    );
    assert.ok(rows.every((row) => row.ttlMs !== undefined && row.ttlMs <= 0 && !row.isUnknown));
    assert.equal(ids(await found(shop, { ...allOfBilling, onlyExpired: true }, 1)), "d");
    assert.equal(await shop.view.deadLetters.replay(await bury(shop, rows)), 3);
    await shop.relay();
    assert.deepEqual([await shop.drain(), await shop.places("b")], ["yac", ["unrouted waiting"]]);
    assert.deepEqual(await shop.view.deadLetters.stranded({ kind: "expired" }), []);
  },
  async "a stranded row keeps its last error and its unknown outcome"(shop) {
    await shop.view.instances.join(shop.owner, [], hour);
    await shop.view.routes.record([placed]);
    await shop.receive(messages("a"));
    const { seq } = await shop.claimOne();
    await shop.exchange([{ kind: "retry", seq, delayMs: hour, reason: "It timed out.", isUnknown: true }]);
    await shop.view.routes.retireGroup(placed.group, undefined);
    const [row] = await found(shop, { kind: "retired" }, 1);
    assert.deepEqual([row?.isUnknown, row?.lastError], [true, "It timed out."]);
    await shop.publish(messages("bc", { ...toBilling, event: "sent" }));
    await shop.view.deliveries.recordFailure("billing", [(await shop.batch())[0]?.seq ?? 0], "It is down.", false);
    for (const rows of [await shop.batch(), await found(shop, allOfBilling, 2)]) {
      assert.deepEqual(
        rows.map(({ lastError }) => lastError),
        ["It is down.", "It is down."],
      );
    }
  },
  async "the replay of an unknown outcome is marked in its envelope, once"(shop) {
    await shop.join(placed);
    for (const [id, text] of [
      '{}\n"a"',
      ' { }\n{"a":1}',
      '{"key":"\\"wasUnknown\\":true"}\n\0',
      "damaged {",
    ].entries()) {
      const envelope = Buffer.from(text);
      await shop.receive([message(String(id), { envelope })]);
      for (const _ of [1, 2]) {
        const { seq } = await shop.claimOne();
        const order = newLetter("inbox", seq, { outcome: "unknown" });
        await shop.exchange([{ kind: "dead", seq, letter: order }]);
        await shop.view.deadLetters.replay([order.id]);
      }
      const replayed = (await shop.claimOne()).envelope;
      assert.deepEqual(Buffer.from(replayed), markUnknown(envelope));
      if (!text.startsWith("damaged")) assert.equal(unseal(replayed).label.wasUnknown, true);
    }
  },
  async "old unrouted rows and the rows of retired lanes are stranded"(shop) {
    const { routes, deadLetters } = shop.view;
    await routes.record([placed, audit]);
    await shop.receive([message("a"), message("b", { event: "other" })]);
    assert.deepEqual(await deadLetters.stranded({ kind: "unrouted", olderThanMs: hour }), []);
    assert.deepEqual(await deadLetters.stranded({ kind: "retired" }), []);
    assert.equal(ids(await found(shop, { kind: "unrouted", olderThanMs: 1 }, 1)), "b");
    await routes.retireGroup("audit", undefined);
    assert.deepEqual(
      (await found(shop, { kind: "retired" }, 1)).map(({ lane }) => lane),
      ["audit"],
    );
  },
  async "dead deliveries are replayed oldest first, to their own destination"(shop) {
    await (await shop.join(placed)).publish(messages("ab", { destinations: ["billing", "mail"] }));
    await shop.view.deliveries.recordFailure("billing", [(await shop.batch())[0]?.seq ?? 0], "Timed out.", true);
    const rows = await found(shop, allOfBilling, 2);
    assert.deepEqual(
      rows.map(({ lane, isUnknown }) => `${lane} ${isUnknown}`),
      ["billing true", "billing false"],
    );
    const dead = await bury(shop, rows);
    assert.equal((await shop.view.deadLetters.list({ destination: "billing" }, undefined, 9)).length, 2);
    await shop.publish(messages("c", { ...toBilling, event: "sent" }));
    await shop.view.deadLetters.replay(dead.toReversed());
    await shop.relay();
    assert.deepEqual([ids(await shop.batch()), ids(await shop.batch("mail")), await shop.drain()], ["cab", "ab", "ab"]);
  },
  async "dead letters are listed newest first, by page and filter, and only their app can touch them"(shop, open) {
    const { deadLetters } = shop.view;
    const stranger = (await open("mail")).view.deadLetters;
    await shop.receive([message("a", { key: "k" }), message("b", { event: "paid" }), message("%")]);
    const rows = await found(shop, { kind: "unrouted", olderThanMs: 1 }, 3);
    await stranger.bury(rows.map(({ seq }) => newLetter("unrouted", seq)));
    const dead = await bury(shop, rows);
    const list = async (filter: RowFilter, before?: number): Promise<string> =>
      (await deadLetters.list(filter, before, 9)).map(({ messageId }) => messageId).join("");
    const [newest, ...beyond] = await deadLetters.list({}, undefined, 1);
    assert.deepEqual([newest?.messageId, beyond, await list({}, newest?.seq)], ["b", [], "a%"]);
    const cases: [RowFilter, string][] = [
      [{ id: dead[1] }, "a"],
      [{ messageId: "b" }, "b"],
      [{ event: "placed" }, "a%"],
      [{ event: "placed", key: "k" }, "a"],
      [{ correlationId: "first" }, "ba%"],
      [{ correlationId: "other" }, ""],
      [{ contains: "of %" }, "%"],
      [{ reason: newest?.reason.slice(1).toUpperCase() }, "ba%"],
      [{ reason: "%" }, ""],
      [{ fragments: [Buffer.from("of %"), Buffer.from(dead[1] ?? ""), Uint8Array.of(0, 255)] }, "a%"],
      [{ group: "invoices" }, ""],
      [{ destination: "billing" }, ""],
      [{ messageId: "b", since: newest?.deadAt }, "b"],
      [{ messageId: "b", until: newest?.deadAt }, ""],
    ];
    for (const [filter, expected] of cases) assert.equal(await list(filter), expected, JSON.stringify(filter));
    assert.deepEqual(
      [await stranger.list({}, undefined, 9), await stranger.replay(dead), await stranger.discard(dead)],
      [[], 0, 0],
    );
    assert.deepEqual([await deadLetters.discard([...dead.slice(1), "no such id"]), await list({})], [2, "%"]);
  },
};
