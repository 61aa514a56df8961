import * as v from "valibot";
import { expect, test } from "vitest";
import { call, json, service } from "wirepact";
import { restServer } from "wirepact/rest";
import { z } from "zod";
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
