import { toStandardJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { expect, test } from "vitest";
import { call, event, json, service } from "wirepact";
import { restServer } from "wirepact/rest";
import { z } from "zod";
import * as mini from "zod/mini";
import { z as z3 } from "zod/v3";
import { testApp } from "../support/apps.ts";
import { post, runningShop, send } from "./shop.ts";

/** Serves routes that answer with their name and their input. */
async function routed(routes) {
  const entries = Object.entries(routes);
  const specs = entries.map(([name, [http, input = z.unknown()]]) => [
    name,
    call({ http, input, output: z.unknown() }),
  ]);
  const handlers = entries.map(([name]) => [name, (input) => ({ [name]: input })]);
  const via = restServer({ listen: {} });
  const app = testApp("shop");
  app.serve(service("shop", Object.fromEntries(specs)), Object.fromEntries(handlers), { via });
  await app.start();
  return via.url;
}

const get = async (url) => json.decode(await (await fetch(url)).text());

const zod = z.object({
  code: z.string(),
  limit: z.number().max(100),
  open: z.boolean(),
  since: z.date(),
  big: z.bigint(),
  tags: z.array(z.string()),
  ids: z.array(z.number().max(100)),
});
const valibot = v.object({
  code: v.string(),
  limit: v.pipe(v.number(), v.maxValue(100)),
  open: v.boolean(),
  since: v.date(),
  big: v.bigint(),
  tags: v.array(v.string()),
  ids: v.array(v.pipe(v.number(), v.maxValue(100))),
});
const schemas = {
  zod: zod.partial(),
  "async zod": zod.partial().refine(async () => true),
  valibot: v.partial(valibot),
  "valibot with JSON Schema": toStandardJsonSchema(v.partial(valibot)),
};

for (const [name, schema] of Object.entries(schemas)) {
  test(`parameters take the types of their fields in ${name}`, async () => {
    const url = await routed({ find: ["GET /find", schema] });
    const query =
      "code=007&limit=007&open=True&since=2024-02-29T12:00:00+02:00&big=9007199254740993&tags=1&ids=1&ids[]=2";
    expect((await get(`${url}/find?${query}`)).find).toEqual({
      code: "007",
      limit: 7,
      open: true,
      since: new Date("2024-02-29T10:00:00Z"),
      big: 9007199254740993n,
      tags: ["1"],
      ids: [1, 2],
    });
    expect(await get(`${url}/find`)).toEqual({ find: {} });
  });

  test.each([
    ["limit=500", "limit", "<=100"],
    ["ids=500", "ids.0", "<=100"],
    ["limit=many", "limit", "number"],
    ["limit=", "limit", "number"],
    ["limit=-9007199254740993", "limit", "number"],
    ["code=a&code=b", "code", "string"],
    ["since=2023-02-29", "since", "date"],
    ["since=2024-01-01T12:00", "since", "date"],
  ])(`${name} refuses %s, and says why`, async (query, path, reason) => {
    const { status, issues } = await get(`${await routed({ find: ["GET /find", schema] })}/find?${query}`);
    expect([status, issues[0].path, issues[0].message.toLowerCase()]).toEqual([
      400,
      path,
      expect.stringContaining(reason),
    ]);
  });
}

test("parameters reach the members of a union, and a refinement keeps its message", async () => {
  const either = z.union([z.object({ a: z.number(), b: z.boolean(), c: z.string() }), z.object({ d: z.date() })]);
  const range = z.object({ from: z.number(), to: z.number() }).refine(({ from, to }) => from < to, "Backwards");
  const url = await routed({ either: ["GET /either", either], range: ["GET /range", range] });
  expect(await get(`${url}/either?a=1&b=true&c=02`)).toEqual({ either: { a: 1, b: true, c: "02" } });
  expect((await get(`${url}/range?from=2&to=1`)).issues).toEqual([{ path: "", message: "Backwards" }]);
});

const opaque = { "~standard": { version: 1, vendor: "other", validate: (value) => ({ value }) } };
const day = new Date("2024-02-29");
const Tree = z.object({ at: z.date().optional(), parts: z.lazy(() => z.array(Tree)).optional() }).meta({ id: "Tree" });
const Shipment = z.discriminatedUnion("by", [
  z.object({ by: z.literal("sea"), at: z.date(), tons: z.number().optional() }),
  z.object({ by: z.literal("air"), at: z.string() }),
]);
const filtered = z.object({ filter: z.object({ status: z.string(), age: z.number().optional() }).optional() });
const keyed = z.union([z.object({ id: z.number() }), z.object({ name: z.string().optional() })]);

test.each([
  ["page=3&dry=true", z.object({ page: z.number().catch(1), dry: z.boolean().catch(false) }), { page: 3, dry: true }],
  ["page=3&at=null", v.object({ page: v.fallback(v.number(), 1), at: v.nullish(v.date()) }), { page: 3, at: null }],
  ["dry=true&n=2", z3.object({ dry: z3.boolean().catch(false), n: z3.array(z3.number()) }), { dry: true, n: [2] }],
  ["a[n]=1", mini.object({ a: mini.optional(mini.object({ n: mini.catch(mini.number(), 0) })) }), { a: { n: 1 } }],
  ["all=false", z.object({ all: z.coerce.boolean() }), { all: false }],
  ["all=true", z.object({ all: z.preprocess((text) => text === "true", z.boolean()) }), { all: true }],
  ["id=7", keyed, { id: 7 }],
  ["id=7&n=2", z.object({ id: z.union([z.uuid(), z.number()]), n: z.literal([1n, 2n]) }), { id: 7, n: 2n }],
  ["by=sea&at=2024-02-29", Shipment, { by: "sea", at: day }],
  ["by=air&at=2024-02-29", Shipment, { by: "air", at: "2024-02-29" }],
  ["filter[status]=7&filter%5Bage%5D=7", filtered, { filter: { status: "7", age: 7 } }],
  [
    "parts[1][at]=2024-02-29&parts[0][parts][0][at]=2024-02-29",
    Tree,
    { parts: [{ parts: [{ at: day }] }, { at: day }] },
  ],
  ["at=2024-02-29T01:00:00+0100", Tree, { at: day }],
  ["at=2024-02-28 19:00-0500", Tree, { at: day }],
  ["page[size]=5", z.object({ "page[size]": z.number() }), { "page[size]": 5 }],
  ["a=1&b=2", z.intersection(z.object({ a: z.number() }), z.object({ b: z.string() })), { a: 1, b: "2" }],
  ["a=1&other=2", z.looseObject({ a: z.number() }), { a: 1, other: "2" }],
  ["a=1&a=true", v.record(v.string(), v.tuple([v.number(), v.boolean()])), { a: [1, true] }],
  ["a=1&b[c]=true&d[]=2", opaque, { a: "1", b: { c: "true" }, d: ["2"] }],
])("%s is read by its declared types", async (query, schema, input) => {
  expect(await get(`${await routed({ find: ["GET /find", schema] })}/find?${query}`)).toEqual({ find: input });
});

test.each([
  ["dry=yes", z.object({ dry: z.boolean().catch(false) }), '"dry" must be true or false'],
  ["sort=up", z.object({ sort: z.enum(["asc", "desc"]).catch("asc") }), '"sort" must be "asc" or "desc"'],
  ["filter.status=old", filtered, '"filter.status" is not a parameter here. There are "filter"'],
  ["filter[state]=old", filtered, '"filter.state" is not a parameter here'],
  ["filter=old", filtered, '"filter" must be an object'],
  ["filter=a&filter[status]=old", filtered, "both a value and"],
  ["filter[status=old", filtered, "cannot be read"],
  ["filter[__proto__][a]=1", opaque, "__proto__"],
  ["id=7&name=a", keyed, '"id" cannot be given with "name"'],
  ["by=air&at=a&tons=1", Shipment, '"tons" cannot be given with'],
  ["parts[9999999][at]=2024-02-29", Tree, '"parts" has no item 0'],
])("%s is refused, not dropped or replaced", async (query, schema, detail) => {
  const answer = await get(`${await routed({ find: ["GET /find", schema] })}/find?${query}`);
  expect(answer).toMatchObject({ status: 400, detail: expect.stringContaining(detail) });
});

test("a field in the query of a standard path is refused, and a gateway's own key is not", async () => {
  const url = await routed({ purge: ["DELETE /all", z.object({ dry: z.boolean().optional() })] });
  expect((await post(`${url}/shop/purge?dry=true`, "{}")).body.detail).toContain('"dry" is in the query');
  expect((await post(`${url}/shop/purge?key=1`, "{}")).body).toEqual({ purge: {} });
});

test("a plain ISO date in a body is a Date where the schema wants one", async () => {
  const url = await routed({ tree: ["POST /tree", Tree], ship: ["POST /ship/:by", Shipment] });
  const posted = async (path, body) => json.decode(JSON.stringify((await post(url + path, JSON.stringify(body))).body));
  for (const path of ["/tree", "/shop/tree"]) {
    expect(await posted(path, { parts: [{ at: "2024-02-29T02:00:00+02:00" }] })).toEqual({
      tree: { parts: [{ at: day }] },
    });
  }
  expect((await posted("/ship/sea", { at: "2024-02-29" })).ship.at).toEqual(day);
  expect((await posted("/shop/ship", { by: "air", at: "2024-02-29" })).ship.at).toBe("2024-02-29");
  for (const at of ["2023-02-29", "2024-01-01T12:00", "01/02/2024", "1", "2024-01-01T25:00Z"]) {
    expect(await posted("/tree", { parts: [{ at }] })).toMatchObject({
      code: "malformed",
      issues: [{ path: "parts.0.at" }],
    });
  }
});

test("a posted event's dates are read in the same way", async () => {
  const [app, via, seen] = [testApp("shop"), restServer({ listen: {} }), []];
  app.subscribe(event("due", v.object({ at: v.date() })), (data) => void seen.push(data), { via });
  await app.start();
  expect((await post(`${via.url}/due`, '{"at":"2024-02-30"}')).body).toMatchObject({ status: 400, code: "malformed" });
  await post(`${via.url}/due`, '{"at":"2024-02-29"}');
  expect(seen).toEqual([{ at: day }]);
});

test("parameters join the body, and one that disagrees with it is named", async () => {
  const url = await routed({ rename: ["POST /orders/:id", z.object({ id: z.number(), name: z.string() })] });
  for (const body of ['{"name":"a"}', '{"id":7,"name":"a"}']) {
    expect((await post(`${url}/orders/7`, body)).body).toEqual({ rename: { id: 7, name: "a" } });
  }
  for (const [path, body, detail] of [
    ["7", '{"id":8,"name":"a"}', '"id" has different values in the URL and the body'],
    ["7?id=8", '{"name":"a"}', '"id" has different values in the path and the query'],
    ["7", "[]", "must be an object"],
    ["%E9", "{}", '"id" is not percent-encoded UTF-8'],
    ["7?__proto__=1", "{}", "__proto__"],
  ]) {
    expect((await post(`${url}/orders/${path}`, body)).body).toMatchObject({
      status: 400,
      detail: expect.stringContaining(detail),
    });
  }
});

test("a caller that follows redirects may use any case, slashes and percent-encoding, and parameters keep their own", async () => {
  const url = await routed({ one: ["GET /café/:id"], latest: ["GET /café/latest"] });
  expect(await get(`${url}//CAF%C3%89/A%2Fb+%20/`)).toEqual({ one: { id: "A/b+ " } });
  expect(await get(`${url}/café/Latest`)).toEqual({ latest: {} });
  expect((await post(`${url}/Shop/%6Fne/`, '{"id":1}')).body).toEqual({ one: { id: 1 } });
});

test("HEAD works wherever GET does, and a wrong method is told which would", async () => {
  const { url } = await runningShop();
  const head = await send(`${url}/orders/7`, { method: "HEAD" });
  expect(head).toMatchObject({ status: 200, headers: { "content-length": "8" }, body: "" });
  expect(await post(`${url}/orders/7`)).toMatchObject({ status: 405, headers: { allow: "GET, HEAD" } });
  expect(await send(`${url}/shop/ping`)).toMatchObject({ status: 405, headers: { allow: "POST" } });
});

test("routes that conflict or cannot work are all reported at the start", async () => {
  const routes = { a: ["GET /x/:id"], b: ["GET /X/:key/"], c: ["POST /shop/a"], d: ["GET /:p/:p"], e: ["GET /y/*"] };
  const { problems } = await routed({ ...routes, fine: ["POST /shop/fine"] }).catch((error) => error);
  expect(problems.map(({ subject }) => /shop\.(\w+)/.exec(subject)[1])).toEqual(["b", "c", "d", "e"]);
});
