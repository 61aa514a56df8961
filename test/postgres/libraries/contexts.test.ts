import { describe, expect, test } from "vitest";
import { gate } from "../../support/apps.ts";
import { hang, names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();
const refusal = { code: "in_transaction", message: expect.stringContaining("standalone") };
const standalone = { standalone: true };

/** The calls that commit by themselves, one after another. */
async function ownCommits(shop, options = undefined) {
  return [
    await outcomeOf(() => shop.noted.publish("one", options)),
    await outcomeOf(() => shop.noted.publishMany(["many"], options)),
    await outcomeOf(() => shop.store.transaction((tx) => shop.add(tx, "inner"), options)),
  ];
}
const [allRefused, allDone] = ["in_transaction", "done"].map((outcome) => Array(3).fill(outcome));
const committed = { rows: ["inner"], notes: ["one", "many"], dead: 0 };
const nothing = { rows: [], notes: [], dead: 0 };

/** Sends what it is given as one batch, in the async context of whoever called first. */
function batcher(send) {
  const [due, texts] = [gate(), []];
  let sent: Promise<unknown>;
  const add = (text) => {
    texts.push(text);
    sent ??= due.opened.then(() => send(texts));
    return sent;
  };
  return { add, flush: due.open };
}

describe.each(names)("with %s", (name) => {
  test("publish and store.transaction are refused in a transaction, which can still commit", async () => {
    const shop = await shopOn(name);
    await shop.store.transaction(async (tx) => {
      await shop.add(tx, "outer");
      await expect(shop.noted.publish("one")).rejects.toMatchObject(refusal);
      await expect(shop.noted.publishMany(["many"])).rejects.toMatchObject(refusal);
      await expect(shop.store.transaction((inner) => shop.add(inner, "inner"))).rejects.toMatchObject(refusal);
    });
    expect(await shop.effects()).toEqual({ ...nothing, rows: ["outer"] });
  });

  test("standalone calls commit on their own, and outlive the rollback around them", async () => {
    const shop = await shopOn(name);
    const failing = shop.store.transaction(async (tx) => {
      await shop.add(tx, "outer");
      expect(await ownCommits(shop, standalone)).toEqual(allDone);
      throw undo;
    });
    await expect(failing).rejects.toBe(undo);
    expect(await shop.effects()).toEqual(committed);
  });

  test.each([
    ["a rollback", "are refused", () => Promise.reject(undo), allRefused, { ...nothing, dead: 1 }],
    ["a timeout", "are refused", hang, allRefused, { ...nothing, dead: 1 }],
    ["a commit", "work", () => {}, allDone, committed],
  ])("after %s, a handler's leftover calls %s", async (_ending, _verdict, end, outcomes, effects) => {
    const [late, branches] = [gate(), []];
    const shop = await shopOn(name, {
      subscription: { retry: { maxAttempts: 1 }, timeoutMs: end === hang ? 100 : undefined },
      handler(_, ctx) {
        branches.push(late.opened.then(() => ownCommits(shop)));
        return end(ctx);
      },
    });
    await shop.asked.publish(1);
    await shop.settled();
    late.open();
    expect([await branches[0], await shop.effects()]).toEqual([outcomes, effects]);
  });

  test.each([
    ["refused", undefined, "in_transaction", []],
    ["delivered if it is standalone", standalone, "done", ["alice", "bob"]],
  ])("a batch in a stranger's transaction that rolls back is %s", async (_, options, outcome, notes) => {
    const [shop, begun] = [await shopOn(name), gate()];
    const { add, flush } = batcher((texts) => shop.noted.publishMany(texts, options));
    const alice = shop.store.transaction(async () => {
      await Promise.allSettled([add("alice"), begun.open()]);
      throw undo;
    });
    await begun.opened;
    const bob = outcomeOf(() => add("bob"));
    flush();
    await expect(alice).rejects.toBe(undo);
    expect([await bob, await shop.delivered()]).toEqual([outcome, notes]);
  });

  test("a caller outside is not refused because another's transaction is open", async () => {
    const [shop, begun, end] = [await shopOn(name), gate(), gate()];
    const other = shop.store.transaction(() => begun.open() ?? end.opened.then(() => Promise.reject(undo)));
    await begun.opened;
    expect(await ownCommits(shop).finally(end.open)).toEqual(allDone);
    await expect(other).rejects.toBe(undo);
    expect(await shop.effects()).toEqual(committed);
  });

  test("a handler that a standalone publish wakes is not in the publisher's transaction", async () => {
    const handler = () => shop.noted.publish("handled");
    const shop = await shopOn(name, { handler, subscription: { transactional: false, retry: { maxAttempts: 1 } } });
    const failing = shop.store.transaction(async () => {
      await shop.asked.publish(1, standalone);
      await shop.settled();
      throw undo;
    });
    await expect(failing).rejects.toBe(undo);
    expect(await shop.effects()).toEqual({ ...nothing, notes: ["handled"] });
  });

  test("a handler's nested transaction commits nothing, however many attempts there are", async () => {
    const shop = await shopOn(name, {
      subscription: { retry: { maxAttempts: 3 } },
      async handler() {
        await shop.store.transaction(async (tx) => {
          await shop.add(tx, "credit");
          await shop.noted.publishIn(tx, "credited");
        });
        throw undo;
      },
    });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual({ ...nothing, dead: 1 });
    expect(await shop.deadLetters()).toMatchObject([{ reason: expect.stringContaining("standalone") }]);
  });

  test("nested transactions do not exhaust the pool", async () => {
    const shop = await shopOn(name, { max: 2 });
    const nest = () => shop.store.transaction(() => shop.store.transaction((tx) => shop.add(tx, "inner")));
    expect(await Promise.all(Array(6).fill(nest).map(outcomeOf))).toEqual(Array(6).fill("in_transaction"));
    expect(await shop.effects()).toEqual(nothing);
  });
});
