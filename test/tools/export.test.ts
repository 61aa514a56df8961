import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { Parser } from "@asyncapi/parser";
import { Validator } from "@seriousme/openapi-schema-validator";
import Ajv from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { grpcServer } from "wirepact/grpc";
import { restServer } from "wirepact/rest";
import { binaryOf } from "../servers/binary.ts";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { run } from "./cli-inline.ts";
import { Orders, Tracking } from "./export-contracts.ts";

const contracts = "test/tools/export-contracts.ts";

async function exported(format, path = scratch()("out"), from = contracts) {
  expect(await run(["export", format, from, "--out", path])).toEqual({ code: 0, stdout: "", stderr: "" });
  return readFileSync(path, "utf8");
}

async function serving() {
  const [app, http, grpc] = [testApp("shop"), restServer({ listen: {} }), grpcServer()];
  const get = ({ id }, ctx) => {
    if (id === 0) throw ctx.error("sold_out", "teapot");
    return { id, at: new Date(0), cents: 5n, photo: Uint8Array.of(1) };
  };
  const categories = () => ({ name: "all", children: [{ name: "tea", children: [] }] });
  app.serve(Orders, { get, rename() {}, categories }, { via: [http, grpc] });
  app.serve(Tracking, { watch: () => ["packed", "shipped"] }, { via: grpc });
  await app.start();
  return { http: http.url, grpc: new URL(grpc.url).host };
}

test("the OpenAPI document is valid, and describes what the server really answers", async () => {
  const document = JSON.parse(await exported("openapi"));
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  expect((await new Validator().validate({ ...document, info: {} })).valid).toBe(false);
  expect(Object.keys(document.paths)).toEqual([
    "/orders/get",
    "/orders/{id}",
    "/orders/rename",
    "/orders/categories",
    "/tracking/watch",
  ]);
  expect(document.paths["/tracking/watch"].post.responses[200].content).toEqual({
    "text/event-stream": {
      schema: { type: "string" },
      "x-item-schema": { $ref: "#/components/schemas/tracking.watch.output" },
    },
  });
  const { get, put } = document.paths["/orders/{id}"];
  expect(get.parameters).toEqual([
    { name: "id", in: "path", required: true, schema: { type: "number" } },
    { name: "since", in: "query", required: false, schema: { type: "string", format: "date-time" } },
  ]);
  expect(put.requestBody.content["application/json"].schema.required).toEqual(["name"]);

  const { http } = await serving();
  const fits = (schema, value) =>
    new Ajv({ strict: false, validateFormats: false }).validate({ ...schema, components: document.components }, value);
  for (const [operation, path, init] of [
    [get, "/orders/7?since=2020-01-01T00:00:00Z"],
    [get, "/orders/0"],
    [get, "/orders/seven"],
    [document.paths["/orders/categories"].post, "/orders/categories", { method: "POST" }],
  ]) {
    const response = await fetch(http + path, init);
    const { content } = operation.responses[response.status] ?? operation.responses.default;
    const { schema } = content[response.headers.get("content-type").split(";")[0]];
    expect([fits(schema, await response.json()), fits(schema, { id: 1 })]).toEqual([true, false]);
  }
  const order = document.components.schemas["orders.get.output"].properties;
  expect([order.at, order.cents, order.photo].map((field) => field.properties.$wirepact.const)).toEqual([
    "date",
    "bigint",
    "bytes",
  ]);
  const renamed = await fetch(`${http}/orders/7`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: '{"name":"x"}',
  });
  expect(put.responses).toHaveProperty(String(renamed.status));
});

test("of zod's custom schemas, only one that takes bytes and no other typed array is described as bytes", async () => {
  const text = await exported("asyncapi", undefined, "test/tools/export-customs.ts");
  const fields = Object.entries(JSON.parse(text).components.schemas.customs.properties);
  expect(fields.filter(([, field]) => field.properties?.$wirepact.const === "bytes").map(([name]) => name)).toEqual([
    "bytes",
    "checkedBytes",
  ]);
});

test("the AsyncAPI document is valid, and has a channel for each event", async () => {
  const text = await exported("asyncapi");
  const errorsIn = async (source) => (await new Parser().validate(source)).filter(({ severity }) => severity === 0);
  expect(await errorsIn(text)).toEqual([]);
  expect(await errorsIn(text.replace('"address"', '"where"'))).not.toEqual([]);
  expect(Object.keys(JSON.parse(text).channels)).toEqual(["orders.filed", "orders.noted", "orders.placed"]);
});

test("protoc compiles the proto file, and its stubs call the server", async () => {
  const [file, { grpc }] = [scratch(), await serving()];
  await exported("proto", file("shop.proto"));
  const python = (...args) => promisify(execFile)(binaryOf("python-grpc"), args, { cwd: file() });
  await python("-m", "grpc_tools.protoc", "-I.", "--python_out=.", "--grpc_python_out=.", "shop.proto");
  const program = `import grpc, json, sys, shop_pb2 as m, shop_pb2_grpc as s
c = grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)])
order = json.loads(s.ordersStub(c).get(m.Request(body=b'{"id":7}')).body)
print(json.dumps([order["id"], [json.loads(i) for r in s.trackingStub(c).watch(m.Request(body=b"7")) for i in r.items]]))`;
  expect(JSON.parse((await python("-c", program, grpc)).stdout)).toEqual([7, ["packed", "shipped"]]);
});

test("what cannot be exported is named, with a remedy and an exit code", async () => {
  const file = scratch();
  const imports = `import { call, event, service } from ${JSON.stringify(resolve("src/index.ts"))};`;
  const opaque = '{ "~standard": { version: 1, vendor: "valibot", validate: (value) => ({ value }) } }';
  writeFileSync(
    file("odd.mjs"),
    `${imports} export const a = event("a", ${opaque}), b = service("my-shop", { c: call() });`,
  );
  writeFileSync(
    file("events.mjs"),
    `${imports} export const Pinged = event("pinged", { "~standard": { version: 1, validate() {} } });`,
  );
  for (const [args, code, text] of [
    [["opnapi", contracts], 2, "Did you mean openapi?"],
    [["proto", contracts, "--ouy", "a"], 2, "Did you mean --out?"],
    [["proto", "docs/reference/cli.md"], 1, "cannot be loaded"],
    [["proto", file("absent.mjs")], 1, "There is no file"],
    [["openapi", file("events.mjs")], 1, "no service that REST can carry"],
    [["openapi", contracts, "--only", "order"], 1, 'no service or event "order"'],
    [["asyncapi", file("odd.mjs")], 1, "toStandardJsonSchema"],
    [["proto", file("odd.mjs")], 1, 'cannot name service "my-shop"'],
  ]) {
    expect(await run(["export", ...args])).toEqual({ code, stdout: "", stderr: expect.stringContaining(text) });
  }
});
