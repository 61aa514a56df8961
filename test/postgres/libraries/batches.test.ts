import { expect, test } from "vitest";
import { event, permanent } from "wirepact";
import { z } from "zod";
import { names, shops, undo } from "./shop.ts";

const shopOn = shops();
const Counted = event("counted", z.number(), { partitionKey: (n) => `key-${n % 2}` });

test.each(names)("with %s, a batch's writes commit once for each message but the one that fails", async (name) => {
  const publishers = [];
  const handler = async (ns, { tx }) => {
    for (const n of ns) await shop.add(tx, `${n}`);
    if (ns.includes(3)) throw permanent(undo);
  };
  const shop = await shopOn(name, {
    prepare({ app, bus: via }) {
      app.subscribeMany(Counted, handler, { via, group: "counts", transactional: true });
      publishers.push(app.publisher(Counted, { via }));
    },
  });
  await publishers[0].publishMany([0, 1, 2, 3, 4, 5, 6, 7]);
  expect(await shop.effects()).toEqual({ rows: [..."0124567"], notes: [], dead: 1 });
});
