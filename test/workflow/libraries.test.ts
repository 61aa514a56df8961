import { expect, test } from "vitest";
import { workflow } from "wirepact/workflow";
import { fail, quickly } from "../durable/system.ts";
import { Asked, names, shops } from "../postgres/libraries/shop.ts";

const shopOn = shops();

test.each(names)("a transaction step through %s commits its rows, events and result once", async (name) => {
  let flow: unknown;
  function prepare(shop) {
    const work = async (tx, { attempt }) => {
      await shop.add(tx, `row ${attempt}`);
      await shop.noted.publishIn(tx, `note ${attempt}`);
      return attempt === 1 ? fail() : attempt;
    };
    const body = async (_, run) => {
      const attempt = await run.transaction("write", work, { retry: quickly, isolation: "serializable" });
      await run.sleep("replay", 20);
      return attempt;
    };
    flow = workflow(shop.app, Asked, body, { via: shop.bus, name: "orders", id: (n) => n });
  }
  const shop = await shopOn(name, { prepare });
  await shop.asked.publish(7);
  await expect.poll(() => flow.get(7)).toMatchObject({ state: "done", result: 2 });
  expect(await shop.effects()).toEqual({ rows: ["row 2"], notes: ["note 2"], dead: 0 });
});
