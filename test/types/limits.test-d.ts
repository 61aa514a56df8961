import { expectTypeOf, test } from "vitest";
import { createApp, event } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";

const Charge = event("charge", z.object({ tenant: z.string(), note: z.string().optional() }));
const app = createApp({ name: "billing" });
const options = { via: durable({ store: sqlite(":memory:") }), group: "payments" };

test("by gets the event's data, and must give a value", () => {
  app.subscribe(Charge, () => {}, {
    ...options,
    limit: [
      { rate: { count: 5, perMs: 1000 } },
      {
        concurrency: 2,
        by: (charge) => {
          expectTypeOf(charge.tenant).toEqualTypeOf<string>();
          return charge.tenant;
        },
      },
    ],
  });
  // @ts-expect-error The note may be missing.
  app.subscribe(Charge, () => {}, { ...options, limit: { concurrency: 2, by: (charge) => charge.note } });
  // @ts-expect-error It bounds nothing.
  app.subscribe(Charge, () => {}, { ...options, limit: { by: () => "all" } });
});

test("only durable has limits", () => {
  // @ts-expect-error
  app.subscribe(Charge, () => {}, { via: memory(), limit: { concurrency: 2 } });
});

test("in subscribeMany, by gets the data of one message", () => {
  app.subscribeMany(Charge, () => {}, { ...options, limit: [{ concurrency: 2, by: (charge) => charge.tenant }] });
  // @ts-expect-error The note may be missing.
  app.subscribeMany(Charge, () => {}, { ...options, limit: { concurrency: 2, by: (charge) => charge.note } });
});
