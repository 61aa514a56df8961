import assert from "node:assert/strict";
import type { ScheduleRow } from "../../../durable/ports/schedules.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { hour, ids, message, messages, toBilling } from "../samples.ts";

const terms = { event: "placed", name: "", cron: "0 3 * * *", timeZone: "UTC" };
const row = (revision: number, changes: Partial<ScheduleRow> = {}): ScheduleRow => ({
  ...{ ...terms, revision, nextAt: revision * hour, failed: 0, skipped: 0 },
  ...changes,
});

export const scheduleScenarios: StoreScenarios = {
  async "of replicas that advance a schedule from one revision, one stores its row and its messages"(shop, open) {
    const replicas = [shop, await open(), await open()];
    for (const revision of [1, 2]) {
      const id = (index: number): string => `${revision}-${index}`;
      const won = await Promise.all(
        replicas.map(({ view }, index) =>
          view.schedules.advance(row(revision, { failed: index }), [message(id(index))]),
        ),
      );
      const stored = await Promise.all(replicas.map(async (_, index) => (await shop.places(id(index))).length > 0));
      assert.deepEqual([won.filter(Boolean).length, stored], [1, won]);
      assert.deepEqual((await shop.view.schedules.read()).rows, [row(revision, { failed: won.indexOf(true) })]);
    }
    assert.equal(await shop.view.schedules.advance(row(4), [message("early")]), false);
    assert.deepEqual(await shop.places("early"), []);
  },

  async "a schedule is forgotten only at its revision and in its app, and can then start again"(shop, open) {
    const { schedules } = shop.view;
    const other = (await open("other")).view.schedules;
    const named = row(1, { name: "late" });
    for (const each of [row(1), row(2), named]) await schedules.advance(each, []);
    assert.deepEqual([await schedules.forget(row(1)), await other.forget(row(2))], [false, false]);
    assert.equal(await schedules.forget(row(2)), true);
    assert.deepEqual((await schedules.read()).rows, [named]);
    assert.deepEqual([await schedules.advance(row(3), []), await schedules.advance(row(1), [])], [false, true]);
  },

  async "a schedule's messages go on in order, like any others"(shop) {
    await shop.join();
    await shop.view.schedules.advance(row(1), messages("abc", toBilling));
    await shop.publish([message("d", toBilling)]);
    assert.equal(ids(await shop.batch()), "abcd");
  },

  async "each app, event and name has its own row, whose text is kept as it is"(shop, open) {
    const failure = { at: 1, reason: "it's \0 \ud800 \\ ☃" };
    const rows = [row(1, { failure }), row(1, { name: "late", failed: 1 }), row(1, { event: "paid", failed: 2 })];
    const other = (await open("other")).view.schedules;
    assert.equal(await other.advance(row(1), []), true);
    for (const each of rows) assert.equal(await shop.view.schedules.advance(each, []), true);
    const read = await shop.view.schedules.read();
    assert.deepEqual(
      read.rows.toSorted((a, b) => a.failed - b.failed),
      rows,
    );
    assert.ok(Math.abs(read.now - Date.now()) < hour);
  },

  async "a declaration lasts as long as its instance, and the schedule's row outlasts it"(shop, open) {
    const [leaver, crasher, stranger] = [await open(), await open(), await open("other")];
    const declarationOf = ({ owner }: Replica) => ({ owner, rank: 1, schedules: [terms] });
    for (const replica of [shop, leaver, crasher, stranger]) {
      await replica.join();
      await replica.view.schedules.declare({ ...declarationOf(replica), schedules: [] });
      await replica.view.schedules.declare(declarationOf(replica));
    }
    await leaver.view.schedules.advance(row(1), []);
    assert.equal((await shop.view.schedules.read()).declarations.length, 3);
    await leaver.view.instances.leave(leaver.owner);
    await crasher.lapse();
    const { declarations, rows } = await shop.view.schedules.read();
    assert.deepEqual([declarations, rows], [[declarationOf(shop)], [row(1)]]);
  },
};
