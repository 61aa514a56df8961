import assert from "node:assert/strict";
import type { Lane, Settlement } from "../../../durable/ports/rows.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { audit, handled, hour, ids, message, messages, newLetter, paid, placed } from "../samples.ts";

const key = { key: "k" };
const many = "abcdefghijklmnopqrst";
const failed = ({ seq }: { readonly seq: number }, delayMs = hour): Settlement => ({
  kind: "retry",
  seq,
  delayMs,
  reason: "It failed.",
});

async function kill(replica: Replica, lane: Lane): Promise<void> {
  const { seq } = await replica.claimOne(lane);
  await replica.exchange([{ kind: "dead", seq, letter: newLetter("inbox", seq) }], 0, lane);
}

const leave = ({ view, owner }: Replica): Promise<void> => view.instances.leave(owner);

export const groupScenarios: StoreScenarios = {
  async "a paused group settles and receives, and claims nothing in any replica or later lane"(shop, open) {
    await shop.join(placed, audit);
    await shop.receive(messages("ab", key));
    const running = await shop.claimOne();
    assert.equal(await shop.view.groups.setPaused("nobody", true), "unknown");
    assert.equal(await shop.view.groups.setPaused("invoices", true), "changed");
    assert.equal(await shop.view.groups.setPaused("invoices", true), "unchanged");
    const { rows, isPaused } = await shop.exchange([handled(running)], 10);
    assert.deepEqual([rows, isPaused], [[], true]);
    const other = await (await open()).join(placed, paid);
    await other.receive(messages(many, { event: "paid" }));
    assert.equal((await other.drain(placed)) + (await other.drain(paid)) + (await shop.drain(audit)), "ab");
    const holds = (await other.view.holds.list(100)).map(({ kind, lane, count }) => [kind, lane, count]);
    assert.deepEqual(holds, [["paused", "invoices", 21]]);
    assert.equal(await shop.view.reports.isPending("inbox", [placed, paid], Number.MAX_SAFE_INTEGER), false);
    assert.equal(await other.view.groups.setPaused("invoices", false), "changed");
    assert.equal((await shop.drain()) + ids(await other.claim(paid)), `b${many}`);
  },

  async "retiring a whole group ends its pause"(shop) {
    await shop.view.routes.record([placed]);
    await shop.view.groups.setPaused("invoices", true);
    await shop.view.routes.retireGroup("invoices", undefined);
    await shop.join(placed);
    await shop.receive(messages("a"));
    assert.equal(await shop.drain(), "a");
  },

  async "retryNow makes the retries that match due, in its own app, and keeps attempts and key order"(shop, open) {
    const mail = await (await open("mail")).join(placed);
    await shop.join(placed);
    for (const replica of [shop, mail]) {
      await replica.receive([...messages("ab", key), ...messages("cd")]);
      await replica.exchange((await replica.claim()).map((row) => failed(row)));
    }
    const counts = [];
    for (const filter of [{ group: "audit" }, { event: "paid" }, { messageId: "c" }, key, key]) {
      counts.push((await shop.view.groups.retryNow(filter, 0)).count);
    }
    assert.deepEqual(counts, [0, 0, 1, 1, 0]);
    const rows = await shop.claim();
    assert.deepEqual(rows.map(({ id, attempts }) => id + attempts).sort(), ["a1", "c1"]);
    const { count, last = 0 } = await shop.view.groups.retryNow({}, 0);
    assert.deepEqual([count, await shop.view.groups.retryNow({}, last)], [1, { count: 0, last: undefined }]);
    assert.equal(await mail.drain(), "");
  },

  async "a move keeps attempts and dead letters, and puts a key's rows before the new group's later ones"(shop, open) {
    await shop.join(placed);
    await shop.receive(messages("xab", key));
    await kill(shop, placed);
    await shop.exchange([failed(await shop.claimOne(), 0)]);
    await leave(shop);
    const next = await (await open()).join(audit);
    await next.receive(messages("cd", key));
    assert.deepEqual(await next.view.groups.move("invoices", undefined, "audit"), {
      waiting: 2,
      deadLetters: 1,
      duplicates: 2,
    });
    const rows = await next.claim(audit);
    assert.deepEqual(
      rows.map(({ id, attempts }) => id + attempts),
      ["a1"],
    );
    await next.exchange(rows.map(handled), 0, audit);
    await next.view.deadLetters.replay(
      (await next.view.deadLetters.list({ group: "audit" }, undefined, 9)).map(({ id }) => id),
    );
    assert.equal(await next.drain(audit), "bcdx");
    assert.deepEqual(
      (await next.view.reports.status()).groups.map(({ group }) => group),
      ["audit"],
    );
  },

  async "a move leaves a claimed row ahead, and drops what the new group has handled"(shop) {
    await shop.view.routes.record([placed]);
    await shop.receive(messages("12", key));
    await shop.join(audit);
    await shop.receive(messages(many));
    await shop.exchange((await shop.claim(audit)).map(handled), 0, audit);
    await shop.receive([...messages("34", key), message("5", { ...key, group: "invoices" })]);
    const running = await shop.claimOne(audit);
    assert.deepEqual(await shop.view.groups.move("invoices", undefined, "audit"), {
      waiting: 3,
      deadLetters: 0,
      duplicates: 22,
    });
    assert.equal(await shop.drain(audit), "");
    await shop.exchange([handled(running)], 0, audit);
    assert.equal(await shop.drain(audit), "1245");
  },

  async "a message that both groups hold keeps one row, with the most attempts"(shop, open) {
    await shop.join(placed);
    const next = await (await open()).join(audit);
    await shop.receive(messages("ab", key));
    await kill(shop, placed);
    await shop.exchange([failed(await shop.claimOne())]);
    await leave(shop);
    assert.deepEqual(await next.view.groups.move("invoices", undefined, "audit"), {
      waiting: 0,
      deadLetters: 0,
      duplicates: 2,
    });
    await next.exchange([handled(await next.claimOne(audit))], 0, audit);
    assert.deepEqual(
      (await next.claim(audit)).map(({ id, attempts }) => id + attempts),
      ["b1"],
    );
  },

  async "a refused move changes nothing, and moving one event frees the keys that it blocked"(shop, open) {
    await shop.join(placed, paid);
    await shop.receive([message("a", key), message("b", { ...key, event: "paid" })]);
    const next = await (await open()).join(audit);
    const { move } = next.view.groups;
    await shop.claimOne();
    assert.equal(await move("nobody", undefined, "audit"), "unknown");
    assert.equal(await move("invoices", "placed", "audit"), "in-use");
    await shop.lapse();
    assert.equal(await move("invoices", "placed", "audit"), "claimed");
    await leave(shop);
    assert.equal(await move("invoices", undefined, "audit"), "unsubscribed");
    assert.equal(await move("invoices", "placed", "nobody"), "unsubscribed");
    assert.deepEqual(await move("invoices", "placed", "audit"), { waiting: 1, deadLetters: 0, duplicates: 0 });
    assert.equal((await next.drain(paid)) + (await next.drain(audit)), "ba");
  },

  async "a status with a limit counts at least that far, and exactly below it"(shop) {
    await shop.join(placed);
    await shop.publish([
      ...messages("abcde", key),
      ...messages("fghij", { delayMs: hour }),
      ...messages("klmno", { event: "paid" }),
    ]);
    await shop.claimOne();
    for (const limit of [2, 6]) {
      const { outbox, unrouted, groups } = await shop.view.reports.status(limit);
      for (const count of [outbox.delayed, unrouted[0]?.waiting ?? 0, groups[0]?.waiting ?? 0]) {
        assert.ok(count >= Math.min(limit, 5) && count <= 5, `${count} were counted with a limit of ${limit}.`);
      }
    }
  },
};
