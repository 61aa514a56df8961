import assert from "node:assert/strict";
import type { StoreScenarios } from "./replica.ts";
import { audit, hour, ids, message, messages, paid, placed } from "./samples.ts";

const billing = (isActive: boolean, revision: number) => [
  { destination: "billing", event: "placed", isActive, revision },
];

export const routeScenarios: StoreScenarios = {
  async "unrouted messages reach the first group in order, across events, and later groups get no history"(shop) {
    const key = "k";
    await shop.receive([message("a", { key, event: "paid" }), message("b", { key })]);
    await shop.publish(messages("c", { key }));
    await shop.join(placed, paid);
    await shop.publish(messages("d", { key }));
    await shop.join(audit);
    assert.deepEqual([await shop.drain(), await shop.drain(paid), await shop.drain()], ["", "a", "bcd"]);
    assert.equal(await shop.drain(audit), "");
  },
  async "a new destination gets unrouted messages ahead of newer ones, but never a received one"(shop) {
    await (await shop.join()).publish(messages("a"));
    await shop.receive(messages("x", { origin: "mail" }));
    await shop.view.outbox.append(messages("b"), undefined);
    await shop.view.routes.learn(billing(true, 1));
    await shop.view.outbox.append(messages("c"), true);
    await shop.relay();
    await shop.reroute();
    assert.equal(ids(await shop.batch()), "abc");
  },
  async "only a higher revision changes what is owed, and a retired destination keeps its revision"(shop) {
    const { routes } = shop.view;
    const isOwed = async (isActive: boolean, revision: number): Promise<boolean> => {
      await routes.learn(billing(isActive, revision));
      return (await shop.view.reports.status()).destinations.some(({ events }) => events.includes("placed"));
    };
    assert.equal(await routes.retireDestination("billing"), false);
    assert.deepEqual([await isOwed(true, 5), await isOwed(false, 5), await isOwed(false, 6)], [true, true, false]);
    assert.deepEqual([await isOwed(true, 5), await isOwed(true, 2 ** 45)], [false, true]);
    assert.equal(await routes.retireDestination("billing"), true);
    assert.deepEqual([await isOwed(true, 2 ** 45), await isOwed(true, 2 ** 45 + 1)], [false, true]);
  },
  async "an event has one subscription, whose revision rises with each change"({ view: { routes } }) {
    let last = Date.now() - hour;
    const expectChange = async (isActive: boolean): Promise<void> => {
      const [only, ...others] = await routes.subscriptions();
      assert.ok(only !== undefined && only.revision > last);
      assert.deepEqual([only.event, only.isActive, others], ["placed", isActive, []]);
      last = only.revision;
    };
    await routes.record([placed, audit]);
    await expectChange(true);
    await routes.retireGroup("audit", undefined);
    assert.equal((await routes.subscriptions())[0]?.isActive, true);
    await routes.retireGroup("invoices", undefined);
    await expectChange(false);
    await routes.record([placed]);
    await expectChange(true);
  },
  async "outbidding raises one subscription's revision, and a later retirement is higher still"({ view: { routes } }) {
    const stateOf = async (name: string) => (await routes.subscriptions()).find(({ event }) => event === name);
    await routes.record([placed, paid]);
    const before = await stateOf("paid");
    await routes.outbid("placed", 2 ** 45);
    assert.deepEqual(await stateOf("placed"), { event: "placed", isActive: true, revision: 2 ** 45 + 1 });
    assert.deepEqual(await stateOf("paid"), before);
    await routes.retireGroup("invoices", "placed");
    await routes.outbid("placed", 1);
    assert.deepEqual(await stateOf("placed"), { event: "placed", isActive: false, revision: 2 ** 45 + 3 });
  },
  async "the owed map is read back with its tombstones, by its own app alone"({ view: { routes } }, open) {
    await routes.learn(billing(true, 2 ** 45));
    await routes.retireDestination("billing");
    assert.deepEqual(await routes.owed(), billing(false, 2 ** 45));
    assert.deepEqual(await (await open("mail")).view.routes.owed(), []);
  },
  async "replicas see an instance from when it joins until it leaves"(shop, open) {
    const { instances } = (await open()).view;
    assert.equal(await instances.has(shop.owner), false);
    await shop.join();
    assert.equal(await instances.has(shop.owner), true);
    await shop.view.instances.leave(shop.owner);
    assert.equal(await instances.has(shop.owner), false);
  },
  async "a group is retired only when no live instance handles it, and its rows stay"(shop) {
    const { routes, instances } = shop.view;
    await (await shop.join(placed, paid)).receive(messages("a"));
    assert.equal(await routes.retireGroup("nobody", undefined), "unknown");
    assert.equal(await routes.retireGroup("invoices", "placed"), "in-use");
    await instances.leave(shop.owner);
    assert.equal(await routes.retireGroup("invoices", "placed"), "retired");
    await shop.receive([message("b"), message("c", { event: "paid" })]);
    const places = await Promise.all([..."abc"].map((id) => shop.places(id)));
    assert.deepEqual(places.flat(), ["inbox waiting", "unrouted waiting", "inbox waiting"]);
  },
  async "endpoints are replaced whole, and shared by replicas alone"({ view: { routes } }, open) {
    await routes.setEndpoints("billing", ["one", "two"]);
    await routes.setEndpoints("billing", ["three"]);
    assert.deepEqual(await (await open()).view.routes.endpoints("billing"), ["three"]);
    assert.deepEqual(await (await open("mail")).view.routes.endpoints("billing"), []);
  },
};
