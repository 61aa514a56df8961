import { toStandardJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { call, service } from "wirepact";
import { z } from "zod";

const User = z.object({ id: z.number(), born: z.date().optional() }).meta({ id: "User" });
const OtherUser = z.object({ nick: z.string() }).meta({ id: "User" });
const Filter = z.object({ status: z.enum(["old", "new"]), before: z.date().optional() }).meta({ id: "Filter" });
const Search = z.object({ q: z.string(), ids: z.array(z.number()).optional() }).meta({ id: "Search" });
const Key = z.union([z.object({ id: z.number() }), z.object({ sku: z.string() })]);
const Folder = z.object({
  name: z.string(),
  get folders() {
    return z.array(Folder);
  },
});
const Payment = z.discriminatedUnion("by", [
  z.object({ id: z.number(), by: z.literal("card"), last4: z.string() }),
  z.object({ id: z.number(), by: z.literal("invoice"), due: z.date() }),
]);
const Page = toStandardJsonSchema(v.object({ size: v.number(), since: v.optional(v.date()) }));
const Period = z.object({ until: z.date().nullable().optional(), cents: z.bigint().optional() });
const Tags = z.record(z.string(), z.number());

const echo = (schema, http) => call({ input: schema, output: schema, http });

export const Shop = service("shop", {
  team: echo(z.object({ owner: User, root: Folder })),
  guest: echo(z.object({ guest: OtherUser })),
  search: echo(Search, "GET /search"),
  pick: echo(Key, "GET /pick"),
  list: echo(Period, "GET /list/"),
  purge: echo(z.object({ filter: Filter, dry: z.boolean().catch(false) }), "DELETE /orders"),
  pay: echo(Payment, "PUT /orders/:id/payment"),
  file: echo(z.intersection(Search, z.object({ name: z.string() })), "GET /files/:name"),
  page: echo(Page, "GET /page"),
  tags: echo(Tags, "GET /tags"),
  find: echo(z.string().optional()),
  ping: echo(z.void(), "GET /ping"),
  close: call({
    input: z.object({ id: z.number() }),
    errors: { paid: z.object({ by: User }), not_found: z.void() },
    http: "POST /orders/:id/close",
  }),
});
