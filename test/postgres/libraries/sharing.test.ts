import { describe, expect, test } from "vitest";
import { permanent } from "wirepact";
import { gate } from "../../support/apps.ts";
import { names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();
const ids = Array.from({ length: 40 }, (_, id) => id);
const culprit = 20;
const others = ids.flatMap((id) => (id === culprit ? [] : `${id}`)).sort();

describe.each(names)("with %s, among handlers that share transactions", (name) => {
  // Nothing shows which of a transaction's handlers ended it, so all of them are set aside.
  test.each(["COMMIT", "ROLLBACK"])("one that runs %s doubles no row, and loses no message", async (statement) => {
    const runs = [];
    const shop = await shopOn(name, {
      max: 2,
      shareTransactions: true,
      async handler(id, { tx }) {
        runs.push(id);
        await shop.add(tx, `${id}`);
        if (id === culprit) await outcomeOf(() => shop.raw(tx, statement));
      },
    });
    const sent = await shop.asked.publishMany(ids);
    const { rows } = await shop.effects();
    const dead = (await shop.deadLetters()).filter(({ outcome }) => outcome === "unknown");
    const unknown = dead.map(({ messageId }) => sent.indexOf(messageId));
    expect(unknown).toContain(culprit);
    expect(rows).toEqual([...new Set(rows)]);
    expect(ids.filter((id) => !rows.includes(`${id}`) && !unknown.includes(id))).toEqual([]);
    expect(runs.filter((id) => id === culprit)).toEqual([culprit]);
  });

  test("the leftover of one that threw writes nothing into the others' transaction", async () => {
    const [late, branches] = [gate(), []];
    const shop = await shopOn(name, {
      max: 2,
      shareTransactions: true,
      async handler(id, { tx }) {
        await shop.add(tx, `${id}`);
        if (id === culprit) {
          branches.push(late.opened.then(() => outcomeOf(() => shop.add(tx, "leftover"))));
          throw permanent(undo);
        }
        if (branches.length > 0) late.open();
        await Promise.all(branches);
      },
    });
    await shop.asked.publishMany(ids);
    expect(await shop.effects()).toEqual({ rows: others, notes: [], dead: 1 });
    expect(await branches[0]).not.toBe("done");
  });
});
