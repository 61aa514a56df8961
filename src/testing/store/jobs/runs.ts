import assert from "node:assert/strict";
import type { InboxRow, Outgoing, Settlement } from "../../../durable/ports/rows.ts";
import { until } from "../../scenario.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { audit, handled, hour, ids, message, newLetter, paid, placed, seqs, toBilling } from "../samples.ts";

/** Messages that differ only in id and key. Each has a key of its own, unless `changes` gives one. */
function run(name: string, count: number, changes: (index: number) => Partial<Outgoing> = () => ({})): Outgoing[] {
  return Array.from({ length: count }, (_, n) => message(`${name}${n},`, { key: `${n}`, ...changes(n) }));
}

async function counts({ view }: Replica): Promise<unknown[]> {
  const [group] = (await view.reports.status()).groups;
  return [group?.waiting, group?.running, group?.blocked];
}

/** A store may keep a long run of like messages together. Each must still behave as if it were alone. */
export const runScenarios: StoreScenarios = {
  async "a run arrives intact in each group, and is counted and found message by message"(shop) {
    const sent = run("a", 40, (n) => ({ key: "\t🔑\n".repeat(n) }));
    await (await shop.join(placed, audit)).publish(sent);
    await shop.receive(run("a", 40));
    const contents = ({ id, key, envelope }: InboxRow | Outgoing) => [id, key, Buffer.from(envelope)];
    assert.deepEqual(await shop.places("a7,"), ["inbox waiting", "inbox waiting"]);
    const rows = await shop.claim(audit);
    assert.deepEqual(rows.map(contents), sent.map(contents));
    assert.deepEqual(await counts(shop), [40, 40, 0]);
    assert.deepEqual(await shop.places("a39,"), ["inbox running", "inbox waiting"]);
    await shop.exchange(rows.map(handled), 0, audit);
    await shop.receive([message("b", { key: "" })]);
    const heads = await shop.claim();
    assert.deepEqual([ids(heads), ids((await shop.exchange(heads.map(handled), 9)).rows)], [ids(sent), "b"]);
  },
  async "envelopes of every kind keep their bytes in a run"(shop) {
    const ends = ["", "plain", '\\"{,}', "two\nlines", "end\n", "\t", "\r", "\x01", "\b\f\v", "\0", "é🔑"];
    const envelopes = ends.flatMap((end) => [Buffer.from(`{}\n${end}`), Buffer.from(end)]);
    const sent = run("a", envelopes.length, (n) => ({ ...toBilling, envelope: envelopes[n] as Buffer }));
    await (await shop.join(placed, audit)).publish(sent);
    await shop.claim(audit, 1);
    await shop.view.inbox.release(audit, shop.owner, []);
    for (const rows of [await shop.batch(), await shop.claim(), await shop.claim(audit)]) {
      assert.deepEqual(
        rows.map(({ envelope }) => Buffer.from(envelope)),
        envelopes,
      );
    }
  },
  async "a search pages through the messages of runs, claimed or not"(shop) {
    await (await shop.join(placed)).publish(run('"', 30, (n) => ({ ...toBilling, key: `${n % 20}` })));
    await shop.claim();
    await shop.publish(run('+"', 20, () => toBilling));
    for (const stage of ["delivery", "inbox"] as const) {
      const scan = (after = 0) => shop.view.reports.scan(stage, [Buffer.from('"2'), Buffer.from('of "1,')], after, 9);
      const page = await scan();
      const found = [...page, ...(await scan(page.at(-1)?.seq))].map(({ messageId }) => messageId);
      assert.deepEqual(found.join(""), `"1,"2,${ids(run('"', 30).slice(20))}+"2,`);
    }
    assert.deepEqual(await shop.places('"7,'), ["delivery waiting", "inbox running"]);
  },
  async "a run with one known id loses only that one"(shop) {
    await (await shop.join(placed)).receive([message("a20,")]);
    await shop.receive([...run("a", 40), message("a3,", { key: "3" })]);
    assert.equal((await shop.claim()).length, 40);
  },
  async "a claimed run blocks its keys for other replicas and events, until it is settled"(shop, open) {
    const twin = await (await open()).join(placed, paid);
    await (await shop.join(placed)).receive(run("a", 30, (n) => ({ key: `${n % 20}` })));
    const first = await shop.claim();
    assert.deepEqual([first.length, await counts(shop)], [20, [30, 20, 10]]);
    assert.deepEqual([await shop.places("a19,"), await shop.places("a20,")], [["inbox running"], ["inbox blocked"]]);
    await shop.receive(run("b", 21));
    assert.equal(ids(await twin.claim()), "b20,");
    const second = (await shop.exchange(first.map(handled), 100)).rows;
    assert.equal(ids(second), ids([...run("a", 30).slice(20), ...run("b", 20).slice(10)]));
    await shop.receive(run("c", 22, () => ({ event: "paid" })));
    assert.equal(ids(await twin.claim(paid)), "c21,");
  },
  async "part of a claimed run can be settled, and the rest stays held"(shop) {
    await (await shop.join(placed)).receive(run("a", 20));
    const [done, failed, dead, kept] = (await shop.claim()) as [InboxRow, InboxRow, InboxRow, InboxRow];
    const through = await shop.view.reports.lastSeq("inbox");
    await shop.exchange([
      handled(done),
      { kind: "retry", seq: failed.seq, delayMs: hour, reason: "No." },
      { kind: "dead", seq: dead.seq, letter: newLetter("inbox", dead.seq) },
    ]);
    const places = await Promise.all([done, failed, dead, kept].map(({ id }) => shop.places(id)));
    assert.deepEqual(places, [[], ["inbox retrying"], ["dead-letter dead"], ["inbox running"]]);
    assert.equal(await shop.view.reports.isPending("inbox", [placed], through), true);
  },
  async "a run is handed back by release and leave, and gains a crash when its owner dies"(shop, open) {
    const [twin, heir] = [await (await open()).join(placed), await (await open()).join(placed)];
    await (await shop.join(placed)).receive(run("a", 20));
    await shop.view.inbox.release(placed, shop.owner, seqs(await shop.claim()).slice(1));
    assert.equal(await twin.drain(), "a0,");
    await shop.receive(run("b", 20, () => ({ key: undefined })));
    await shop.claim();
    await shop.view.instances.leave(shop.owner);
    assert.equal((await twin.claim()).length, 39);
    await shop.receive(run("c", 20, () => ({ key: undefined })));
    await twin.claim();
    await twin.lapse(heir);
    assert.equal((await heir.claim()).filter(({ crashes }) => crashes === 1).length, 59);
  },
  async "a run gives way to high priority, goes before low, and can be claimed for transactions"(shop) {
    await (await shop.join(placed)).receive([message("l", { priority: 2 }), message("h", { priority: 0 })]);
    await shop.receive(run("a", 20));
    const claim = { limit: 21, suspects: false, isForTransact: true };
    const { rows } = await shop.view.inbox.exchange(placed, shop.owner, [], claim);
    assert.equal(ids(rows), `h${ids(run("a", 20))}`);
    await shop.transact(rows[5]?.seq ?? 0, () => {});
    assert.deepEqual([await shop.places("a4,"), await shop.drain()], [[], "l"]);
  },
  async "a claim for transactions is filled from several runs, in order"(shop) {
    await shop.join(placed);
    const runs = [..."abcd"].map((name) => run(name, 20, (n) => ({ key: `${name}${n}` })));
    for (const each of runs) await shop.receive(each);
    const claim = { limit: 50, suspects: false, isForTransact: true };
    const { rows } = await shop.view.inbox.exchange(placed, shop.owner, [], claim);
    assert.equal(ids(rows), ids(runs.flat().slice(0, 50)));
    assert.equal(await shop.drain(), ids(runs.flat().slice(50)));
  },
  async "a run in a retired lane is stranded"(shop) {
    await shop.view.routes.record([placed]);
    await shop.receive(run("a", 20));
    await shop.view.routes.retireGroup("invoices", undefined);
    await until(async () => {
      await shop.view.inbox.forget(hour);
      return ids(await shop.view.deadLetters.stranded({ kind: "retired" })) === ids(run("a", 20));
    });
  },
  async "deliveries of a run are acked, failed and buried one by one"(shop) {
    const { deliveries, deadLetters, reports } = shop.view;
    await (await shop.join()).publish(run("a", 40, () => toBilling));
    const all = seqs(await shop.batch());
    const through = await reports.lastSeq("delivery");
    await deliveries.recordFailure("billing", all.slice(30, 32), "Timed out.", true);
    await deadLetters.bury(all.slice(10, 30).map((seq) => newLetter("delivery", seq)));
    const rest = await shop.batch("billing", [...all.slice(0, 9), ...all.slice(33, 39)]);
    assert.deepEqual(
      rest.map(({ id, key, attempts }) => `${id} ${key} ${attempts}`),
      ["a9, 9 0", "a30, 30 1", "a31, 31 1", "a32, 32 0", "a39, 39 0"],
    );
    assert.deepEqual(
      [await shop.places("a31,"), await shop.places("a29,")],
      [["delivery retrying"], ["dead-letter dead"]],
    );
    assert.equal((await reports.status()).destinations[0]?.waiting, 5);
    await shop.batch("billing", seqs(rest).slice(0, 4));
    assert.equal(await reports.isPending("delivery", [], through), true);
  },
  async "two replicas keep each key's order through runs of every length and outcome"(shop, open) {
    const replicas = [await shop.join(placed, paid), await (await open()).join(placed, paid)];
    let seed = 1;
    const random = (below: number): number => {
      seed = (seed * 48271) % 2147483647;
      return seed % below;
    };
    const owed = new Map<string | undefined, string[]>();
    const serve = async (replica: Replica, lane: typeof placed, held: InboxRow[]): Promise<void> => {
      const isSmooth = random(4) > 0;
      const settlements = held.splice(0, isSmooth ? held.length : random(50)).map((row): Settlement => {
        if (!isSmooth && random(9) === 0) return { kind: "retry", seq: row.seq, delayMs: 0, reason: "No." };
        assert.equal(row.id, owed.get(row.key)?.shift());
        return handled(row);
      });
      const { rows } = await replica.exchange(settlements, random(5) === 0 ? 9 : 500, lane);
      for (const { id, key } of rows) assert.equal(id, owed.get(key)?.[0]);
      held.push(...rows);
    };
    const workers = replicas.flatMap((replica) => [placed, paid].map((lane) => serve.bind(null, replica, lane, [])));
    for (let round = 0; round < 40 || [...owed.values()].flat().length > 0; round++) {
      assert.ok(round < 400, "Some messages were never claimed.");
      const event = random(6) === 0 ? "paid" : "placed";
      const batch = run(`${round}.`, round < 40 ? random(120) : 0, () => ({ event, key: `${random(500)}` }));
      for (const { id, key } of batch) owed.set(key, [...(owed.get(key) ?? []), id]);
      await Promise.all([shop.receive(batch), ...workers.map((work) => random(3) > 0 && work())]);
    }
  },
};
