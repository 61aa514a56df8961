import { expectTypeOf, test } from "vitest";
import { type Event, event, type FaultEvent, faultOf } from "wirepact";
import { z } from "zod";

const V1 = z.object({ id: z.number() });
const V2 = z.object({ id: z.string() });
const V3 = z.object({ id: z.string(), currency: z.enum(["EUR", "NOK"]) });
type Current = z.infer<typeof V3>;

test("each up takes its own version's data, and the event has the current type", () => {
  const Placed = event("placed", V3, {
    partitionKey: (order) => order.id,
    version: 3,
    previous: {
      1: {
        schema: V1,
        up: (old) => {
          expectTypeOf(old).toEqualTypeOf<{ id: number }>();
          return { id: String(old.id), currency: "EUR" };
        },
      },
      2: { schema: V2, up: (old) => ({ ...old, currency: "EUR" }) },
    },
  });
  expectTypeOf(Placed).toEqualTypeOf<Event<Current, Current, true, "placed">>();
  expectTypeOf(faultOf(Placed)).toEqualTypeOf<FaultEvent<Current>>();
  const Plain = event("placed", V3, {
    version: 2,
    previous: { 1: { schema: V2, up: (old) => ({ ...old, currency: "EUR" }) } },
  });
  expectTypeOf(Plain).toEqualTypeOf<Event<Current, Current, false, "placed">>();
});

test("a wrong declaration does not compile", () => {
  const entry = { schema: V2, up: (old: { id: string }): Current => ({ ...old, currency: "EUR" }) };
  event("placed", V3, { version: 2, previous: { 1: entry } });
  event("placed", V3, { version: 2 as number, previous: { 1: entry } });
  // @ts-expect-error: up must give the current shape
  event("placed", V3, { version: 2, previous: { 1: { schema: V2, up: (old) => old } } });
  // @ts-expect-error: up takes the entry's own data
  event("placed", V3, { version: 2, previous: { 1: { ...entry, schema: V1 } } });
  // @ts-expect-error: an entry needs up
  event("placed", V3, { version: 2, previous: { 1: { schema: V2 } } });
  // @ts-expect-error: the current version is not a previous one
  event("placed", V3, { version: 2, previous: { 2: entry } });
  // @ts-expect-error: previous needs a version
  event("placed", V3, { previous: { 1: entry } });
  // @ts-expect-error: keys are numbers
  event("placed", V3, { version: 2, previous: { v1: entry } });
  // @ts-expect-error: versions start at 1
  event("placed", V3, { version: 0 });
  // @ts-expect-error: versions are whole
  event("placed", V3, { version: 1.5 });
});
