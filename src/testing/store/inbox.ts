import assert from "node:assert/strict";
import { maxClaimBytes, type Settlement } from "../../durable/ports/rows.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { andThen } from "../../flow/maybe.ts";
import { until } from "../scenario.ts";
import type { StoreScenarios } from "./replica.ts";
import { audit, handled, hour, ids, message, messages, newLetter, paid, placed } from "./samples.ts";

const retry = (seq: number, delayMs = 0): Settlement => ({ kind: "retry", seq, delayMs, reason: "It failed." });

export const inboxScenarios: StoreScenarios = {
  async "a duplicate has the same app, origin, event and id"(shop, open) {
    const billing = await (await open("billing")).join(placed);
    await shop.join(placed, paid);
    await shop.receive([...messages("aa"), message("a", { origin: "mail" }), message("a", { event: "paid" })]);
    await billing.receive(messages("a"));
    assert.deepEqual([await shop.drain(), await shop.drain(paid), await billing.drain()], ["aa", "a", "a"]);
    await shop.receive(messages("a"));
    assert.equal(await shop.drain(), "");
  },
  async "ids that reach two replicas at once make one row a group, claimed once"(shop, open) {
    const twin = await (await open()).join(placed);
    await shop.join(placed, audit);
    await Promise.all([shop.receive(messages("abcd")), twin.receive(messages("dcba"))]);
    const claims = await Promise.all([shop.claim(placed, 3), twin.claim(placed, 3)]);
    assert.deepEqual([...(ids([...claims.flat(), ...(await shop.claim())]) ?? "")].sort(), [..."abcd"]);
    assert.equal((await shop.claim(audit)).length, 4);
  },
  async "a message for one group reaches no other, and one for none is unrouted or dropped"(shop) {
    await shop.join(placed, audit);
    await shop.receive([message("a", { group: "audit" }), message("b", { group: "nobody" })]);
    await shop.view.inbox.receive(messages("c", { event: "other" }), true);
    assert.deepEqual([await shop.drain(), await shop.drain(audit)], ["", "a"]);
    assert.deepEqual([await shop.places("b"), await shop.places("c")], [["unrouted waiting"], []]);
  },
  async "claims go by priority, and key order beats priority"(shop) {
    await shop.join(placed);
    const at = (id: string, priority: number, key?: string) => message(id, { priority, key });
    await shop.receive([at("d", 2, "k"), at("e", 0, "k"), at("b", 1), at("c", 1), at("a", 0)]);
    assert.equal(await shop.drain(), "abcde");
  },
  async "a key blocks across events, but not across groups or origins"(shop) {
    await shop.join(placed, paid, audit);
    const key = "k";
    await shop.receive([message("a", { key, event: "paid" }), message("b", { key })]);
    await shop.receive([message("c", { key, origin: "mail" })]);
    assert.deepEqual([await shop.drain(), await shop.drain(audit)], ["c", "bc"]);
    assert.deepEqual([await shop.drain(paid), await shop.drain()], ["a", "b"]);
  },
  async "a retried row spends an attempt and stays its key's head; a released one spends none"(shop) {
    await (await shop.join(placed)).receive(messages("ab", { key: "k" }));
    const { seq } = await shop.claimOne();
    const [released] = (await shop.exchange([{ kind: "released", seq }], 9)).rows;
    const [retried] = (await shop.exchange([retry(seq)], 9)).rows;
    assert.deepEqual([released?.id, released?.attempts, retried?.id, retried?.attempts], ["a", 0, "a", 1]);
    const { rows, nextDueMs } = await shop.exchange([retry(seq, hour)], 9);
    assert.ok(rows.length === 0 && nextDueMs > hour / 2 && nextDueMs <= hour);
    assert.deepEqual([await shop.places("a"), await shop.places("b")], [["inbox retrying"], ["inbox blocked"]]);
  },
  async "a claim ends with the row that takes it past its bytes, and says whether more is due"(shop) {
    await shop.join(placed);
    await shop.receive(messages("abc", { envelope: Buffer.alloc(Math.ceil(maxClaimBytes * 0.6)) }));
    const [first, second] = [await shop.exchange([], 9), await shop.exchange([], 9)];
    assert.deepEqual([ids(first.rows), first.nextDueMs], ["ab", 0]);
    assert.deepEqual([ids(second.rows), second.nextDueMs], ["c", Number.POSITIVE_INFINITY]);
  },
  async "only a live instance claims, and only a row's holder settles it"(shop, open) {
    const twin = await open();
    await (await shop.join(placed)).receive(messages("a"));
    assert.deepEqual(await twin.claim(), []);
    const { seq } = await shop.claimOne();
    await twin.join(placed);
    await twin.exchange([{ kind: "handled", seq }, { kind: "released", seq }, retry(seq)]);
    await twin.exchange([{ kind: "dead", seq, letter: newLetter("inbox", seq) }]);
    await assert.rejects(
      twin.transact(seq, () => {}),
      { code: "conflict" },
    );
    assert.deepEqual(await shop.places("a"), ["inbox running"]);
  },
  async "release and leave hand rows back uncharged"(shop, open) {
    const twin = await (await open()).join(placed);
    await (await shop.join(placed, audit)).receive(messages("ab"));
    const kept = await shop.claimOne();
    await Promise.all([shop.claim(), shop.claim(audit)]);
    await shop.view.inbox.release(placed, shop.owner, [kept.seq]);
    assert.deepEqual([await twin.drain(), await twin.drain(audit)], ["b", ""]);
    await shop.view.instances.leave(shop.owner);
    const { id, attempts, crashes } = await twin.claimOne();
    assert.deepEqual([id, attempts, crashes], ["a", 0, 0]);
  },
  async "a lapsed lease can be renewed until it is reaped, and another app never reaps it"(shop, open) {
    const billing = await (await open("billing")).join();
    await (await shop.join()).lapse(billing);
    assert.equal(await shop.view.instances.renew(shop.owner, hour), true);
    await shop.lapse(await (await open()).join());
    assert.equal(await shop.view.instances.renew(shop.owner, hour), false);
  },
  async "a row is a suspect from its second crash; each further one spends an attempt, and a retry clears them"(
    shop,
    open,
  ) {
    await (await shop.join(placed)).receive(messages("ab", { key: "k" }));
    const { seq } = await shop.claimOne();
    let holder = shop;
    for (const crashes of [1, 2, 3, 4]) {
      const heir = await (await open()).join(placed);
      const isSuspect = crashes > 1;
      await holder.lapse(heir);
      await holder.exchange([{ kind: "handled", seq }]);
      const { rows, hasSuspects } = await heir.exchange([], 9, placed, !isSuspect);
      assert.deepEqual([rows, hasSuspects], [[], isSuspect]);
      const row = await heir.claimOne(placed, isSuspect);
      assert.deepEqual([row.id, row.crashes, row.attempts], ["a", crashes, Math.max(0, crashes - 2)]);
      assert.ok(row.crashedMsAgo !== undefined && row.crashedMsAgo < hour);
      holder = heir;
    }
    assert.equal((await holder.exchange([{ kind: "released", seq }])).hasSuspects, true);
    await holder.claimOne(placed, true);
    assert.deepEqual((await holder.exchange([retry(seq)], 9, placed, true)).rows, []);
    assert.equal((await holder.claimOne()).crashes, 0);
  },
  async "a pardon takes back one owner's crash, once, and ends the row's wait"(shop, open) {
    await (await shop.join(placed)).receive(messages("a"));
    let holder = shop;
    for (const isSuspect of [false, false, true]) {
      await holder.claimOne(placed, isSuspect);
      const heir = await (await open()).join(placed);
      await holder.lapse(heir);
      holder = heir;
    }
    const { seq } = await holder.claimOne(placed, true);
    assert.equal((await holder.exchange([{ kind: "released", seq, delayMs: hour }])).hasSuspects, false);
    for (const _ of [1, 2]) await shop.view.instances.pardon(shop.owner, { clearsCrash: true, leaseMs: 0 });
    const { crashes, attempts } = await holder.claimOne(placed, true);
    assert.deepEqual([crashes, attempts], [2, 0]);
  },
  async "a pardoned row's longer lease keeps its holder from being reaped, until it is settled"(shop, open) {
    const [heir, reaper] = [await (await open()).join(placed), await (await open()).join()];
    await (await shop.join(placed)).receive(messages("a"));
    await shop.claimOne();
    await shop.lapse(heir);
    const { seq } = await heir.claimOne();
    await shop.view.instances.pardon(shop.owner, { clearsCrash: false, leaseMs: hour });
    await heir.lapse(reaper);
    assert.equal((await heir.exchange([{ kind: "released", seq }], 1)).rows[0]?.crashes, 1);
    await heir.exchange([{ kind: "handled", seq }]);
    await reaper.view.instances.renew(reaper.owner, hour);
    assert.equal(await heir.view.instances.renew(heir.owner, hour), false);
  },
  async "a crash or a settlement makes a row unknown for good, but not a crash of a transactional claim"(shop, open) {
    const heir = await (await open()).join(placed);
    await (await shop.join(placed)).receive(messages("abcde"));
    await shop.view.inbox.exchange(placed, shop.owner, [], { limit: 1, suspects: false, isForTransact: true });
    await shop.claimOne();
    const [c, d, e] = [await heir.claimOne(), await heir.claimOne(), await heir.claimOne()];
    await shop.lapse(heir);
    const settlements: Settlement[] = [
      { kind: "retry", seq: c.seq, delayMs: 0, reason: "It timed out.", isUnknown: true },
      { kind: "released", seq: d.seq, isUnknown: true },
      retry(e.seq),
    ];
    const retries = (await heir.exchange(settlements, 9)).rows.map(({ seq }) => retry(seq));
    const { rows } = await heir.exchange(retries, 9);
    assert.deepEqual(rows.map(({ id, isUnknown, lastError }) => `${id} ${isUnknown} ${lastError}`).sort(), [
      "a false It failed.",
      "b true It failed.",
      "c true It failed.",
      "d true It failed.",
      "e false It failed.",
    ]);
  },
  async "transact commits the work with the settlement, or neither"(shop) {
    await (await shop.join(placed)).receive(messages("ab", { key: "k" }));
    const { seq } = await shop.claimOne();
    const appending = (id: string, then: () => unknown, cancellation?: Cancellation) =>
      shop.transact(seq, (tx) => andThen(shop.view.outbox.appendIn(tx, messages(id)), then), cancellation);
    const failure = new Error("Undo it.");
    const [fail, succeed] = [() => assert.fail(failure), () => 7];
    await assert.rejects(appending("x", fail), failure);
    const cancellation = new Cancellation();
    cancellation.cancel(failure);
    await assert.rejects(appending("x", succeed, cancellation));
    assert.deepEqual([await shop.places("x"), await shop.places("a"), await shop.drain()], [[], ["inbox running"], ""]);

    assert.equal(await appending("y", succeed), 7);
    assert.deepEqual([await shop.places("y"), await shop.drain()], [["outbox waiting"], "b"]);
    await assert.rejects(appending("z", succeed), { code: "conflict" });
    assert.deepEqual(await shop.places("z"), []);
  },
  async "an id is remembered for the window, and no longer"(shop) {
    await (await shop.join(placed)).receive(messages("a"));
    assert.equal(await shop.view.inbox.forget(hour), false);
    await shop.receive(messages("a"));
    assert.equal(await shop.drain(), "a");
    await until(async () => !(await shop.view.inbox.forget(1)) && (await shop.view.reports.find("a")).length === 0);
    await shop.receive(messages("a"));
    assert.equal(await shop.drain(), "a");
  },
  async "settling many heads at once frees each one's successor"(shop) {
    const keyed = (round: string) => Array.from({ length: 300 }, (_, n) => message(`${round}${n}`, { key: `${n}` }));
    await (await shop.join(placed)).receive([...keyed("a"), ...keyed("b")]);
    const heads = await shop.claim(placed, 1000);
    const { rows } = await shop.exchange(heads.map(handled), 1000);
    assert.deepEqual([ids(heads), ids(rows)], [ids(keyed("a")), ids(keyed("b"))]);
  },
};
