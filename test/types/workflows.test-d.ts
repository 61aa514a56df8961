import type { Database } from "better-sqlite3";
import type { PoolClient } from "pg";
import { expectTypeOf } from "vitest";
import { createApp, event } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { postgres } from "wirepact/postgres";
import { sqlite } from "wirepact/sqlite";
import { on, workflow } from "wirepact/workflow";
import { z } from "zod";

const Placed = event("placed", z.object({ id: z.string(), cents: z.number().default(0) }));
const Shipped = event("shipped", z.object({ orderId: z.string(), carrier: z.string() }));
const Lost = event("lost", z.object({ orderId: z.string() }), { partitionKey: ({ orderId }) => orderId });
const Found = event("found", z.object({ orderId: z.string() }));
const app = createApp({ name: "shop", context: ["tenant"] });
const via = durable({ store: sqlite("shop.db") });

const checkout = workflow(
  app,
  Placed,
  async (order, run) => {
    expectTypeOf(order).toEqualTypeOf<{ id: string; cents: number }>();
    expectTypeOf(await run.step("a", async ({ attempt }) => attempt)).toEqualTypeOf<number>();
    expectTypeOf(await run.transaction("b", (tx) => tx)).toEqualTypeOf<Database>();
    // @ts-expect-error A SQLite transaction is synchronous.
    await run.transaction("c", async () => {});
    const got = await run.waitFor("d", [Shipped, Lost], { timeoutMs: 1 });
    expectTypeOf(got?.event).toEqualTypeOf<"shipped" | "lost" | undefined>();
    if (got?.event === "shipped") expectTypeOf(got.data.carrier).toEqualTypeOf<string>();
    expectTypeOf((await run.waitFor("e", Lost)).data).toEqualTypeOf<{ orderId: string }>();
    // @ts-expect-error It is not in awaits, though its data has the same shape as one that is.
    await run.waitFor("f", Found);
    if (got === undefined) return "undone";
    return "done";
  },
  {
    via,
    name: "checkout",
    id: (order) => order.id,
    awaits: [on(Shipped, (shipment) => shipment.orderId), on(Lost, (parcel) => parcel.orderId)],
    limit: { concurrency: 1, by: (order) => order.cents },
  },
);

const status = await checkout.get("1");
expectTypeOf(status?.result).toEqualTypeOf<"done" | "undone" | undefined>();
if (status?.state === "done") expectTypeOf(status.result).toEqualTypeOf<"done" | "undone">();

workflow(
  app,
  Placed,
  async (_, run) => {
    expectTypeOf(await run.transaction("a", async (tx) => [tx])).toEqualTypeOf<PoolClient[]>();
    // @ts-expect-error It has no awaits.
    await run.waitFor("b", Shipped);
  },
  { via: durable({ store: postgres("postgres://db/shop") }), name: "plain", id: ({ id }) => id },
);

// @ts-expect-error A workflow needs a store.
workflow(app, Placed, async () => {}, { via: memory(), name: "lost", id: ({ id }) => id });
// @ts-expect-error The id is a string or a number.
on(Shipped, (shipment) => shipment);
