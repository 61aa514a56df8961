import assert from "node:assert/strict";
import { clearBatch, copiesGroup, privateGroup } from "../../../durable/ports/copies.ts";
import type { Lane } from "../../../durable/ports/rows.ts";
import { until } from "../../scenario.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { hour, ids, meshReach, message, messages, newLetter, placed } from "../samples.ts";

async function takeCopies({ owner, view }: Replica): Promise<Lane> {
  const lane = { group: privateGroup(owner, 0), event: placed.event };
  await view.instances.join(owner, [lane, { ...lane, group: copiesGroup }], hour);
  await view.copies.record([lane]);
  return lane;
}

async function waitingByGroup({ view }: Replica): Promise<Record<string, number>> {
  return Object.fromEntries((await view.reports.status()).groups.map(({ group, waiting }) => [group, waiting]));
}

export const copyScenarios: StoreScenarios = {
  async "a private lane is cleared in batches once its instance is reaped, and strands nothing"(shop, open) {
    const other = await open();
    const [own, lost] = [await takeCopies(shop), await takeCopies(other)];
    const count = clearBatch + 20;
    await shop.receive(Array.from({ length: count }, (_, n) => message(`m${n}`, { key: `k${n % 3}`, priority: 0 })));
    await shop.receive(messages("abcdefghijklmnopqrst"));
    await shop.receive(messages("x", { ttlMs: 0 }));
    assert.deepEqual(await shop.view.deadLetters.stranded({ kind: "expired" }), []);
    assert.equal((await other.claim(lost, 2)).length, 2);
    assert.equal(await shop.view.copies.clear(hour), false);
    await other.lapse(shop);
    assert.equal(await shop.view.copies.clear(hour), true);
    assert.deepEqual(await shop.view.deadLetters.stranded({ kind: "retired" }), []);
    assert.equal(await shop.view.copies.clear(hour), false);
    assert.deepEqual(await waitingByGroup(shop), { [copiesGroup]: 0, [own.group]: count + 21 });
    assert.equal(await shop.view.routes.retireGroup(lost.group, undefined), "unknown");
  },

  async "the app stays subscribed between processes, keeps nothing then, and lapses in the end"(shop, open) {
    const { routes, instances, copies } = shop.view;
    await takeCopies(shop);
    const [first] = await routes.subscriptions();
    assert.equal(first?.copiesSince, first?.revision);
    const second = await open();
    await takeCopies(second);
    for (const { owner } of [shop, second]) await instances.leave(owner);
    await copies.clear(hour);
    assert.deepEqual(await routes.subscriptions(), [first]);
    await shop.publish(messages("a"));
    await shop.receive(messages("bcdefghijklmnopqrstu"));
    assert.deepEqual([await shop.places("a"), await shop.places("b")], [[], []]);

    const third = await open();
    assert.equal(await third.drain(await takeCopies(third)), "");
    assert.notEqual((await routes.subscriptions())[0]?.copiesSince, first?.copiesSince);
    await instances.leave(third.owner);
    await until(async () => !(await copies.clear(0)) && (await routes.subscriptions())[0]?.isActive === false);
  },

  async "copies leave the unrouted backlog to a group"(shop, open) {
    await shop.publish(messages("a"));
    await shop.receive(messages("b"));
    const own = await takeCopies(shop);
    assert.deepEqual(await shop.reroute(), { hasMore: false, groups: [] });
    assert.equal(await (await (await open()).join(placed)).drain(), "ab");
    assert.equal(await shop.drain(own), "");
    assert.equal((await shop.view.routes.subscriptions())[0]?.copiesSince, undefined);
  },

  async "a buried copy frees its key, and is counted in place of a dead letter and a fault"(shop) {
    const own = await takeCopies(shop);
    await shop.receive(messages("ab", { key: "k" }));
    const { seq } = await shop.claimOne(own);
    await shop.exchange([{ kind: "dead", seq, letter: newLetter("inbox", seq, { fault: message("f") }) }], 0, own);
    assert.equal(await shop.drain(own), "b");
    assert.deepEqual([await shop.places("a"), await shop.places("f")], [[], []]);
    const holds = (await shop.view.holds.list(10)).map(({ kind, event, count }) => [kind, event, count]);
    assert.deepEqual(holds, [["failed-copy", "placed", 1]]);
  },

  async "an app that only takes copies is owed what is new or was held, and no history"(shop) {
    const { routes } = shop.view;
    const web = { destination: "web", event: "placed", isActive: true, revision: 1, copiesSince: 1 };
    await shop.join();
    await shop.publish(messages("a"));
    await routes.learn([web]);
    await shop.reroute();
    await routes.setReach(meshReach);
    await shop.publish(messages("b"));
    await routes.vouch(shop.owner, hour);
    await shop.reroute();
    await shop.publish([message("c"), message("d", { destinations: ["web"], isDirected: true, group: "audit" })]);
    await routes.learn([
      { ...web, revision: 2 },
      { destination: "billing", event: "placed", isActive: true, revision: 1 },
    ]);
    await shop.reroute();
    assert.deepEqual([ids(await shop.batch("web")), ids(await shop.batch("billing"))], ["bcd", "a"]);
    await routes.learn([{ ...web, revision: 3, copiesSince: 3 }]);
    assert.equal(ids(await shop.batch("web")), "d");
  },
};
