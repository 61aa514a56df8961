import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { event, permanent } from "wirepact";
import { z } from "zod";
import { numbered, perKey, range } from "../durable/events.ts";
import { becomes, system } from "../durable/system.ts";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";

export const [sqliteBackend] = backends;

/** Apps and events whose names no other test on the same broker has. */
export function cluster(remote, backend = sqliteBackend) {
  const apps = system(backend);
  const tag = randomBytes(4).toString("hex");
  const named = (name) => `${name}-${tag}`;
  const keyed = (name) =>
    event(named(name), z.object({ key: z.string(), n: z.number() }), { partitionKey: ({ key }) => key });
  return {
    named,
    databaseOf: (name) => apps.databaseOf(named(name)),
    node: (name, options = {}) => apps.node(named(name), { remote, ...options }),
    Placed: keyed("placed"),
    Paid: keyed("paid"),
    Noted: event(named("noted"), z.string()),
  };
}

export const started = (...nodes) => Promise.all(nodes.map((node) => node.start()));

/** What holds over every broker. */
export function scenarios(remote, backend = sqliteBackend) {
  test("committed events reach each app once and in key order, the publisher too, and repeats are dropped", async () => {
    const { node, Placed } = cluster(remote(), backend);
    const [shop, billing] = [await node("shop"), await node("billing")];
    const placed = shop.publisher(Placed);
    const lists = [shop.on(Placed, "own"), billing.on(Placed, "invoices"), billing.on(Placed, "receipts")];
    await started(shop, billing);
    const values = range(107).map(numbered);
    const id = ({ n }) => `order-${n}`;
    const undone = shop.transaction((tx) =>
      inTurn(
        () => placed.publishIn(tx, numbered(-7)),
        () => expect.unreachable("Rolled back."),
      ),
    );
    await expect(undone).rejects.toThrow("Rolled back.");
    await shop.transaction((tx) => placed.publishManyIn(tx, values.slice(0, 100), { id }));
    await placed.publishMany(values, { id });
    for (const seen of lists) await expect.poll(() => perKey(seen)).toEqual(perKey(values));
  });

  test("each replica with no group gets its own copy", async () => {
    const { node, Placed } = cluster(remote(), backend);
    const [shop, one, two] = [await node("shop"), await node("web"), await node("web")];
    const placed = shop.publisher(Placed);
    const lists = [one.on(Placed), two.on(Placed)];
    await started(shop, one, two);
    const updates = range(160).map(numbered);
    await placed.publishMany(updates);
    for (const seen of lists) await expect.poll(() => perKey(seen)).toEqual(perKey(updates));
  });

  test("a message with a target reaches that alone, though its id has been seen", async () => {
    const { node, Noted } = cluster(remote(), backend);
    const [shop, billing] = [await node("shop"), await node("billing")];
    const noted = shop.publisher(Noted);
    const [own, old, added] = [shop.on(Noted, "added"), billing.on(Noted, "old"), billing.on(Noted, "added")];
    await started(shop, billing);
    const app = billing.app.name;
    await noted.publish("all", { id: "1" });
    for (const _ of range(2)) await noted.publish("group", { id: "1", to: { app, group: "added" } });
    await noted.publish("app", { id: "1", to: { app } });
    await expect
      .poll(() => [own, old.toSorted(), added.toSorted()])
      .toEqual([["all"], ["all", "app"], ["all", "app", "group"]]);
  });

  test("a fault comes home to its publisher's group, and to no other app that publishes the event", async () => {
    const { node, named, Noted } = cluster(remote(), backend);
    const [shop, kiosk, billing] = [await node("shop"), await node("kiosk"), await node("billing")];
    const [fromShop, fromKiosk] = [shop, kiosk].map((one) => one.publisher(Noted, { faultsTo: "faults" }));
    const [atShop, atKiosk] = [shop.faults(Noted), kiosk.faults(Noted)];
    const reason = "Carte refusée.\n💳";
    billing.on(Noted, "invoices", () => Promise.reject(permanent(new Error(reason))));
    await started(shop, kiosk, billing);
    const messageId = await fromShop.publish("one");
    const fault = { data: "one", messageId, app: named("billing"), group: "invoices", reason, attempts: 1 };
    await becomes(atShop, [{ ...fault, outcome: "failed" }]);
    await fromKiosk.publish("two");
    await becomes(atKiosk, [expect.objectContaining({ data: "two" })]);
    expect(atShop).toHaveLength(1);
  });

  test("an app that is expected gets what was published before its first start, once and in order", async () => {
    const { node, named, Placed } = cluster(remote(), backend);
    const [shop, audit, billing] = [await node("shop"), await node("audit"), await node("billing")];
    const placed = shop.publisher(Placed, { expect: [named("billing")] });
    const [audited, billed] = [audit.on(Placed, "log"), billing.on(Placed, "invoices")];
    await started(shop, audit);
    const values = range(40).map(numbered);
    await placed.publishMany(values.slice(0, 20));
    await expect.poll(() => audited).toHaveLength(20);
    await billing.start();
    await placed.publishMany(values.slice(20));
    await expect.poll(() => perKey(billed)).toEqual(perKey(values));
  });

  test("what a script published reaches the first subscriber in order, and holds up no other event", async () => {
    const { node, Placed, Paid, Noted } = cluster(remote(), backend);
    const [script, shop, audit, billing] = [
      await node("shop"),
      await node("shop"),
      await node("audit"),
      await node("billing"),
    ];
    const [placed, paid] = [script.publisher(Placed), script.publisher(Paid)];
    const noted = shop.publisher(Noted);
    const notes = audit.on(Noted, "log");
    const seen = [];
    for (const one of [Placed, Paid]) billing.on(one, "ledger", (value) => void seen.push(value));
    await script.start({ workers: false });
    const values = range(60).map(numbered);
    // A log has no order across events.
    const publisherOf = ({ n }) => (n % 2 === 0 || remote().semantics.partitioning ? placed : paid);
    for (const value of values.slice(0, 40)) await publisherOf(value).publish(value);
    await started(shop, audit);
    await noted.publish("passing");
    await becomes(notes, ["passing"]);
    await billing.start();
    for (const value of values.slice(40)) await publisherOf(value).publish(value);
    await expect.poll(() => perKey(seen)).toEqual(perKey(values));
    await shop.bus.flush();
  });

  test("a group that a new replica adds misses nothing while only an old replica runs", async () => {
    const { node, Placed, Noted } = cluster(remote(), backend);
    const [shop, old, added, again] = [
      await node("shop"),
      await node("billing"),
      await node("billing"),
      await node("billing"),
    ];
    const noted = shop.publisher(Noted);
    old.on(Placed, "invoices");
    added.on(Noted, "notes");
    const seen = again.on(Noted, "notes");
    await started(shop, old);
    await added.start();
    await added.stop();
    await noted.publish("kept");
    await expect.poll(() => old.group("notes")).toMatchObject({ waiting: 1 });
    await again.start();
    await becomes(seen, ["kept"]);
  });
}
