import assert from "node:assert/strict";
import type { AdmissionRequest, Declared, LimitedLane } from "../../../durable/ports/limits.ts";
import type { InboxRow, Lane } from "../../../durable/ports/rows.ts";
import { until } from "../../scenario.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { audit, handled, hour, ids, message, messages, newLetter, paid, placed } from "../samples.ts";

const declared = (count: number, perMs = 0, hasBy = false): Declared => ({
  signature: `${count} ${perMs} ${hasBy}`,
  rules: [{ name: `${perMs}:${Number(hasBy)}`, count, perMs, hasBy }],
});
const under = (limits: Declared, lane = placed): LimitedLane => ({ ...lane, limits });

/** Claims what is ready, and gives the rows that are admitted. Under a `by`, an id's letter case is its value. */
async function admit(
  replica: Replica,
  limits: Declared,
  news: Partial<AdmissionRequest> = {},
  lane: Lane = placed,
): Promise<InboxRow[]> {
  const [{ name, hasBy }] = limits.rules as [Declared["rules"][number]];
  const lineOf = ({ id }: InboxRow): string => (hasBy ? `${name}:${id < "a" ? "upper" : "lower"}` : name);
  const claimed = await replica.claim(lane, 1000);
  const lines = [...new Set(claimed.map(lineOf))].map((line) => ({
    line,
    rows: claimed.filter((row) => lineOf(row) === line),
  }));
  const arrivals = lines.map(({ line, rows }) => ({ line, seqs: rows.map(({ seq }) => seq) }));
  const request = { ...limits, holding: {}, started: {}, freed: [], room: 100, arrivals, ...news };
  const { admitted, resumed } = await replica.view.inbox.admit(lane, replica.owner, request, false);
  return [...resumed.map(({ row }) => row), ...lines.flatMap(({ rows }, index) => rows.slice(0, admitted[index] ?? 0))];
}

async function tidy({ view }: Replica): Promise<void> {
  await until(async () => !(await view.inbox.tidyLimits()));
}

export const limitScenarios: StoreScenarios = {
  async "a move takes both groups' rows out of their lines, and keeps key order"(shop, open) {
    const one = declared(1);
    const full = { holding: { "0:0": 1 } };
    await (await shop.join(under(one))).receive([message("a", { key: "k" })]);
    assert.equal(ids(await admit(shop, one, full)), "");
    await shop.view.instances.leave(shop.owner);
    const next = await (await open()).join(under(one, audit));
    await next.receive([message("b", { key: "k" })]);
    assert.equal(ids(await admit(next, one, full, audit)), "");
    await next.view.groups.move("invoices", undefined, "audit");
    assert.deepEqual(
      (await next.view.reports.status()).groups.map(({ waiting }) => waiting),
      [2],
    );
    const rows = await next.claim(audit);
    await next.exchange(rows.map(handled), 0, audit);
    assert.deepEqual([ids(rows), await next.drain(audit)], ["a", "b"]);
  },

  async "replicas share a concurrency, and the rows past it leave the claim with no attempt spent"(shop, open) {
    const two = declared(2);
    const other = await (await open()).join(under(two));
    await (await shop.join(under(two))).receive(messages("abcde"));
    const running = await admit(shop, two);
    assert.equal(ids(running), "ab");
    assert.deepEqual(await other.exchange([], 100), { rows: [], hasSuspects: false, nextDueMs: Infinity });
    assert.equal(ids(await admit(other, two)), "");
    assert.deepEqual(await shop.view.inbox.limits(), [{ ...under(two), waiting: { "0:0": 3 } }]);
    const [group] = (await shop.view.reports.status()).groups;
    assert.deepEqual([group?.waiting, group?.running, group?.retrying], [5, 2, 0]);
    await shop.exchange(running.slice(0, 1).map(handled));
    await admit(shop, two, { holding: { "0:0": 1 }, room: 0 });
    const [next, ...more] = await admit(other, two);
    assert.deepEqual([next?.id, next?.attempts, more], ["c", 0, []]);
  },

  async "a value's line holds up another value only behind the same key"(shop) {
    const one = declared(1, 0, true);
    await shop.join(under(one));
    await shop.receive([message("a"), message("b", { key: "k" }), message("C", { key: "k" }), message("D")]);
    const running = await admit(shop, one);
    assert.equal(ids(running), "aD");
    await shop.exchange(running.map(handled));
    const next = await admit(shop, one, { freed: ["0:1:lower", "0:1:upper"] });
    assert.equal(ids(next), "b");
    await shop.exchange(next.map(handled));
    assert.equal(ids(await admit(shop, one)), "C");
  },

  async "places that several values take at once count against every replica"(shop, open) {
    for (const [limits, lane] of [
      [declared(2, 0, true), placed],
      [declared(2, hour, true), paid],
    ] as const) {
      const other = await (await open()).join(lane);
      await (await shop.join(lane)).receive(messages("abA", { event: lane.event }));
      assert.equal(ids(await admit(shop, limits, {}, lane)), "abA");
      if (lane === paid)
        await admit(shop, limits, { started: { [`${hour}:1:lower`]: 2, [`${hour}:1:upper`]: 1 } }, lane);
      await shop.receive(messages("cB", { event: lane.event }));
      assert.equal(ids(await admit(other, limits, {}, lane)), "B");
    }
  },

  async "a claim from the tail takes the latest heads"(shop) {
    await (await shop.join(placed)).receive([...messages("abc"), ...messages("de", { key: "k" })]);
    const claim = { limit: 2, suspects: false, isFromTail: true };
    const { rows } = await shop.view.inbox.exchange(placed, shop.owner, [], claim);
    assert.deepEqual(rows.map(({ id }) => id).sort(), ["c", "d"]);
  },

  async "a long run of messages waits in order, and each is counted once"(shop) {
    const one = declared(1);
    await (await shop.join(under(one))).receive(Array.from({ length: 300 }, (_, n) => message(`${n},`)));
    assert.equal(ids(await admit(shop, one)), "0,");
    assert.equal(ids(await admit(shop, one)), "1,");
    assert.equal((await shop.view.reports.status()).groups[0]?.waiting, 300);
  },

  async "a place under a rate lasts until its start is reported, and for a window from then"(shop) {
    const rate = declared(1, 100);
    await (await shop.join(under(rate))).receive(messages("ab"));
    assert.equal(ids(await admit(shop, rate)), "a");
    const later = performance.now() + 150;
    await until(async () => {
      assert.equal(ids(await admit(shop, rate, { holding: { "100:0": 1 } })), "");
      return performance.now() > later;
    });
    await admit(shop, rate, { started: { "100:0": 1 }, room: 0 });
    assert.equal(await until(async () => ids(await admit(shop, rate))), "b");
    assert.ok(performance.now() >= later + 100);
  },

  async "a dead owner's concurrency comes back with its lease, and its places under a rate count as starts"(
    shop,
    open,
  ) {
    const [one, rate] = [declared(1), declared(1, hour)];
    const other = await (await open()).join(placed, paid);
    await (await shop.join(placed, paid)).receive([...messages("ab"), ...messages("cd", { event: "paid" })]);
    assert.equal(ids([...(await admit(shop, one)), ...(await admit(shop, rate, {}, paid))]), "ac");
    assert.equal(ids(await admit(other, one)), "");
    await shop.lapse(other);
    assert.equal(ids(await admit(shop, one)), "");
    assert.equal((await admit(other, one)).length, 1);
    assert.equal(ids(await admit(other, rate, {}, paid)), "");
  },

  async "a group's events share a bucket, and neither keeps it from the other"(shop) {
    const one = declared(1);
    await (await shop.join(placed, paid)).receive([...messages("abcdefgh"), message("x", { event: "paid" })]);
    assert.equal(ids(await admit(shop, one)), "a");
    assert.equal(ids(await admit(shop, one, {}, paid)), "");
    const passed = [];
    while ((await admit(shop, one)).length > 0) passed.push("placed");
    assert.ok(passed.length < 7, "One event took every place.");
    assert.equal(ids(await admit(shop, one, {}, paid)), "x");
  },

  async "limited rows become ready once the lane has live instances, and none has their limits"(shop, open) {
    const one = declared(1);
    await (await shop.join(under(one))).receive(messages("abc"));
    await shop.exchange((await admit(shop, one)).map(handled));
    const next = await (await open()).join(placed);
    await tidy(next);
    assert.equal(ids(await next.claim()), "");
    await shop.view.instances.leave(shop.owner);
    await tidy(next);
    assert.equal(await next.drain(), "bc");
    assert.equal((await next.view.reports.status()).groups[0]?.waiting, 0);
  },

  async "a limited row that is buried leaves its line and frees its key"(shop) {
    const one = declared(1);
    await shop.join(under(one));
    await shop.receive([message("a"), message("b", { key: "k", ttlMs: 1 }), message("c", { key: "k" })]);
    await admit(shop, one);
    const row = await until(async () => (await shop.view.deadLetters.stranded({ kind: "expired" }))[0]);
    await shop.view.deadLetters.bury([newLetter("inbox", row.seq)]);
    assert.deepEqual((await shop.view.inbox.limits())[0]?.waiting, {});
    assert.equal(ids(await shop.claim()), "c");
  },
};
