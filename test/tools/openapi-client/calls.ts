import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./generated/shop.js";

/* Makes every call of the exported document, and prints what it called. */

const client = createClient<paths>({ baseUrl: process.argv[2] });
client.use({ onRequest: ({ request, schemaPath }) => void console.log(`${request.method} ${schemaPath}`) });

/** The expected value must also have the type that the document gives the reply. */
async function gives<Data>(call: Promise<{ data?: Data; error?: unknown }>, expected: NoInfer<Data>): Promise<void> {
  const { data, error } = await call;
  assert.deepEqual({ data, error }, { data: expected, error: undefined });
}

const day = "2024-02-29T00:00:00.000Z";
const date = { $wirepact: "date", value: day } as const;
const cents = { $wirepact: "bigint", value: "9007199254740993" } as const;
const root = { name: "a", folders: [{ name: "b", folders: [] }] };

await gives(client.POST("/shop/team", { body: { owner: { id: 1, born: day }, root } }), {
  owner: { id: 1, born: date },
  root,
});
await gives(client.POST("/shop/guest", { body: { guest: { nick: "a" } } }), { guest: { nick: "a" } });

const search = { q: "007 & a+b", ids: [1] };
await gives(client.POST("/shop/search", { body: search }), search);
await gives(client.GET("/search", { params: { query: search } }), search);

await gives(client.POST("/shop/pick", { body: { sku: "7" } }), { sku: "7" });
await gives(client.GET("/pick", { params: { query: { id: 7 } } }), { id: 7 });
await gives(client.GET("/pick", { params: { query: { sku: "7" } } }), { sku: "7" });

await gives(client.POST("/shop/list", { body: { until: date, cents } }), { until: date, cents });
await gives(client.GET("/list/", { params: { query: { until: day, cents: cents.value } } }), { until: date, cents });
await gives(client.GET("/list/"), {});

const purge = { filter: { status: "old", before: day }, dry: true } as const;
const purged = { filter: { status: "old", before: date }, dry: true } as const;
await gives(client.POST("/shop/purge", { body: purge }), purged);
await gives(client.DELETE("/orders", { params: { query: purge } }), purged);

const order = { path: { id: 7 } };
const card = { id: 7, by: "card", last4: "0042" } as const;
await gives(client.POST("/shop/pay", { body: card }), card);
await gives(client.PUT("/orders/{id}/payment", { params: order, body: { by: "invoice", due: day } }), {
  id: 7,
  by: "invoice",
  due: date,
});

const file = { name: "É/a@b (1)", q: "" };
await gives(client.POST("/shop/file", { body: file }), file);
await gives(client.GET("/files/{name}", { params: { path: file, query: { q: "" } }, redirect: "error" }), file);

await gives(client.POST("/shop/page", { body: { size: 5, since: day } }), { size: 5, since: date });
await gives(client.GET("/page", { params: { query: { size: 5, since: day } } }), { size: 5, since: date });

await gives(client.POST("/shop/tags", { body: { a: 1 } }), { a: 1 });
// openapi-fetch takes its styles from its options, not from the document.
const querySerializer = { object: { style: "form", explode: true } } as const;
await gives(client.GET("/tags", { params: { query: { "*": { a: 1 } } }, querySerializer }), { a: 1 });

await gives(client.POST("/shop/find", { body: "a" }), "a");
assert.equal((await client.POST("/shop/find")).response.status, 204);
await gives(client.POST("/shop/ping"), undefined);
await gives(client.GET("/ping"), undefined);

await gives(client.POST("/shop/close", { body: { id: 1 } }), undefined);
const { error } = await client.POST("/orders/{id}/close", { params: order });
assert.equal(error?.declared && error.code === "paid" && error.data.by.id, 3);

export function refusedByTheCompiler(): void {
  // @ts-expect-error A named input keeps its required parameter.
  client.GET("/search", { params: { query: {} } });
  // @ts-expect-error A nested parameter keeps its type.
  client.DELETE("/orders", { params: { query: { filter: { status: "gone" }, dry: true } } });
  // @ts-expect-error Each member of a union keeps its own fields.
  client.PUT("/orders/{id}/payment", { params: order, body: { by: "card", due: day } });
  // @ts-expect-error Two schemas of one name stay apart.
  client.POST("/shop/guest", { body: { guest: { id: 1 } } });
  // @ts-expect-error A void input has no body.
  client.POST("/shop/ping", { body: {} });
}
