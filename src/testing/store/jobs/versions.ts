import assert from "node:assert/strict";
import type { InboxRow, Settlement } from "../../../durable/ports/rows.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { hour, ids, message, messages, paid, placed } from "../samples.ts";

function snoozed({ seq }: InboxRow, delayMs: number, awaitsVersion?: number): Settlement {
  return { kind: "retry", seq, delayMs, reason: "Later.", isSnooze: true, awaitsVersion };
}

async function holds({ view }: Replica): Promise<string[]> {
  const found = await view.holds.list(1000);
  return found.map(({ kind, lane, event, count, detail }) => [kind, lane, event, count, detail].join(" "));
}

export const versionScenarios: StoreScenarios = {
  async "a snooze spends no attempt, clears the row's crashes and keeps its key"(shop, open) {
    const crashed = await (await open()).join(placed);
    await (await shop.join(placed)).receive(messages("ab", { key: "k" }));
    await crashed.claimOne();
    await crashed.lapse(shop);
    await shop.exchange([snoozed(await shop.claimOne(), 0)]);
    const again = await shop.claimOne();
    assert.deepEqual([again.id, again.attempts, again.crashes], ["a", 0, 0]);
    await shop.exchange([snoozed(again, hour)]);
    assert.deepEqual([await shop.drain(), await holds(shop)], ["", []]);
  },
  async "rows that await a version are held until it, or a higher one, recalls them"(shop, open) {
    const { versions } = (await shop.join(placed, paid)).view;
    await shop.receive([...messages("ab", { key: "k" }), message("c"), message("d")]);
    const rows = await shop.claim();
    await shop.exchange(rows.map((row) => snoozed(row, hour, row.id === "d" ? 4 : 2)));
    const mail = await open("mail");
    assert.deepEqual([await holds(shop), await holds(mail)], [["newer-version invoices placed 3 4"], []]);
    assert.deepEqual([await versions.recall(paid, 9, 9), await mail.view.versions.recall(placed, 9, 9)], [0, 0]);
    assert.equal(ids(await shop.claim()), "");
    for (const count of [1, 1, 0]) assert.equal(await versions.recall(placed, 3, 1), count);
    assert.match(await shop.drain(), /^(abc|acb|cab)$/);
    assert.deepEqual(await holds(shop), ["newer-version invoices placed 1 4"]);
    await versions.recall(placed, 4, 9);
    assert.deepEqual([(await shop.claimOne()).attempts, await holds(shop)], [0, []]);
  },
};
