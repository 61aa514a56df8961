import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "wirepact/postgres";
import { stderrLogger } from "../../src/flow/logger.ts";
import { Replica } from "../../src/testing/store/replica.ts";
import { audit, message, messages, placed, plainReach } from "../../src/testing/store/samples.ts";
import { postgresUrl } from "../support/stores.ts";

async function replicaOf(...lanes) {
  const store = postgres(await postgresUrl());
  const view = await store.open("shop", stderrLogger);
  onTestFinished(() => view.close({ release: true }));
  await view.routes.setReach(plainReach);
  return new Replica({ store }, view).join(...lanes);
}

/** Holds up the call of a function until another lane's release has committed, as a slow connection would. */
async function overtaken(shop, name, call) {
  const { query } = pg.Client.prototype;
  const spy = vi.spyOn(pg.Client.prototype, "query").mockImplementation(function (...args) {
    if (!args[0].text?.includes(name)) return query.apply(this, args);
    spy.mockRestore();
    return shop.view.inbox.release(audit, shop.owner, []).then(() => query.apply(this, args));
  });
  const result = await call();
  expect(pg.Client.prototype.query).toBe(query);
  return result;
}

test("a release that another lane's overtakes still hands its rows back", async () => {
  const shop = await replicaOf(placed, audit);
  await shop.receive(messages("ab"));
  const [kept] = await shop.claim();
  await overtaken(shop, "release_rows", () => shop.view.inbox.release(placed, shop.owner, [kept.seq]));
  expect(await shop.drain()).toBe("b");
});

test("an admission that another lane's release overtakes still admits its rows", async () => {
  const shop = await replicaOf(placed, audit);
  await shop.receive(messages("a"));
  const { seq } = await shop.claimOne();
  const limits = { signature: "one", rules: [{ name: "all", count: 1, perMs: 0 }] };
  const request = { ...limits, holding: {}, started: {}, freed: [], arrivals: [{ line: "all", seqs: [seq] }], room: 1 };
  const admission = await overtaken(shop, "admit_limited", () =>
    shop.view.inbox.admit(placed, shop.owner, request, false),
  );
  expect(admission.admitted).toEqual([1]);
});

test("a group is woken though its wake reads like the end of another's", async () => {
  const lanes = [
    { group: "a-inbox", event: "billing" },
    { group: "billing", event: "placed" },
    { group: "billing", event: "paid" },
  ];
  const shop = await replicaOf(...lanes);
  const woken = new Set();
  shop.view.watch((_, group) => woken.add(group));
  await shop.receive(lanes.map(({ event }) => message(event, { event })));
  expect([...woken]).toEqual(expect.arrayContaining(["a-inbox", "billing"]));
});
