import { event } from "wirepact";
import { z } from "zod";

/** Its up mends every order of version 1 but those with a negative id. */
export const Placed = event("placed", z.object({ id: z.number().min(0), currency: z.string() }), {
  version: 2,
  previous: { 1: { schema: z.object({ id: z.number() }), up: (old) => ({ ...old, currency: "EUR" }) } },
});

export const backwards = {
  contentType: "application/x-backwards",
  encode: (value) => Buffer.from(JSON.stringify(value)).reverse(),
  decode: (body) => JSON.parse(Buffer.from(body).reverse().toString()),
};
