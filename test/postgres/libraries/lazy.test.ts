import { describe, expect, test } from "vitest";
import { postgres } from "wirepact/postgres";
import { harness } from "wirepact/testing";
import { testApp } from "../../support/apps.ts";
import { Asked, names, shops } from "./shop.ts";

const shopOn = shops();
const once = { rows: ["1"], notes: [], dead: 0 };

describe.each(names)("with %s, a query that is returned without an await runs once", (name) => {
  test.each([false, true])("from a transactional handler (shareTransactions: %s)", async (shareTransactions) => {
    const shop = await shopOn(name, { shareTransactions, handler: (id, { tx }) => shop.add(tx, `${id}`) });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual(once);
  });

  test("from a handler that is not transactional", async () => {
    const handler = (id) => shop.add(shop.root, `${id}`);
    const shop = await shopOn(name, { handler, subscription: { transactional: false } });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual(once);
  });

  test("from a handler behind middleware, and from the middleware", async () => {
    const middleware = [(_, next) => next(), (_, next) => next().then(() => shop.add(shop.root, "after"))];
    const handler = (id, { tx }) => shop.add(tx, `${id}`);
    const shop = await shopOn(name, { handler, subscription: { middleware } });
    await shop.asked.publish(1);
    await expect.poll(shop.labels).toContain("after");
    expect(await shop.effects()).toEqual({ ...once, rows: ["1", "after"] });
  });

  test("from middleware that skips the handler", async () => {
    const middleware = [(_, next) => next(), () => shop.add(shop.root, "1")];
    const shop = await shopOn(name, { handler: (_, { tx }) => shop.add(tx, "skipped"), subscription: { middleware } });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual(once);
  });

  test("from the callback of store.transaction", async () => {
    const shop = await shopOn(name);
    await shop.store.transaction((tx) => shop.add(tx, "1"));
    expect(await shop.effects()).toEqual(once);
  });

  test("from a handler on the harness", async () => {
    const shop = await shopOn(name);
    const via = harness({ store: postgres(shop.pool, { adapter: shop.adapter }) });
    const app = testApp(`harnessed-${name.toLowerCase()}`);
    const asked = app.publisher(Asked, { via });
    app.subscribe(Asked, (id, { tx }) => shop.add(tx, `${id}`), { via, group: "orders", transactional: true });
    await app.start();
    await asked.publish(1);
    await via.settled();
    expect([await shop.labels(), via.deadLetters()]).toEqual([["1"], []]);
  });
});
