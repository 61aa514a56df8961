import { describe, expect, test } from "vitest";
import { permanent } from "wirepact";
import { gate } from "../../support/apps.ts";
import { names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();
const ids = Array.from({ length: 40 }, (_, id) => id);
const culprit = 20;
const others = ids.flatMap((id) => (id === culprit ? [] : `${id}`)).sort();

describe.each(names)("with %s, among handlers that share transactions", (name) => {
  test.each(["COMMIT", "ROLLBACK"])("one that runs %s is the only one to be set aside", async (statement) => {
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
    expect(await shop.deadLetters()).toMatchObject([{ messageId: sent[culprit], outcome: "unknown" }]);
    expect(rows.map(Number).sort((a, b) => a - b)).toEqual(ids.filter((id) => id !== culprit));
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
