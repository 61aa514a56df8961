import { request } from "node:http";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, event, service } from "wirepact";
import { fetchClient } from "wirepact/fetch";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { hosted } from "./hosts.ts";

const Admin = service("admin", { wipeAll: call() });
const Files = service("Files", {
  get: call({ input: z.object({ name: z.string() }), output: z.string(), http: "POST /café/:name" }),
  list: call({ output: z.string(), http: "POST /files/list" }),
  index: call({ output: z.string(), http: "POST /docs/" }),
});

/** Serves behind a guard that knows the admin's paths by one spelling. `ran` has whatever got past it. */
async function guarded(mount, options = {}) {
  const [app, via, ran] = [testApp("site"), restServer(options), []];
  app.serve(Admin, { wipeAll: () => void ran.push("call") }, { via });
  app.serve(Files, { get: ({ name }) => name, list: () => "list", index: () => "index" }, { via });
  app.subscribe(event("admin.wiped", z.unknown()), () => void ran.push("event"), { via });
  const origin = await mount(via.handler);
  await app.start();
  /** Unlike fetch, this sends the target as it is. */
  const post = (path) =>
    new Promise((resolve, reject) => {
      const answered = async (response) => {
        const body = Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode, location: response.headers.location, body });
      };
      request(origin, { path, method: "POST" }, answered).on("error", reject).end();
    });
  return { origin, post, ran };
}

const behindGuard = (listener) =>
  hosted((request, response) =>
    request.url.startsWith("/api/admin") ? response.writeHead(401).end() : listener(request, response),
  );
const inExpress = (at) => (handler) => behindGuard(express().use(at, handler));
const inHono = (at) => (handler) =>
  behindGuard(getRequestListener(new Hono().use(`${at}/*`, handler).fetch, { overrideGlobalObjects: false }));
const inFastify = (at) => async (handler) => {
  const app = Fastify({ routerOptions: { caseSensitive: false, ignoreDuplicateSlashes: true } });
  onTestFinished(() => app.close());
  await app.all(`${at}/*`, handler).ready();
  return behindGuard(app.routing);
};

describe.each([
  ["node:http", behindGuard, { basePath: "/api" }],
  ["Express", inExpress("/api"), {}],
  ["Express, with a base path that includes the prefix", inExpress("/api"), { basePath: "/api" }],
  ["Fastify", inFastify("/api"), {}],
  ["Hono", inHono("/api"), {}],
])("in %s", (name, mount, options) => {
  test("another spelling of a path is redirected, with its query, and does not run", async () => {
    const { post, ran } = await guarded(mount, options);
    for (const path of [
      "/api//admin/wipeAll",
      "/api/%61dmin/wipeAll",
      "/api/Admin/WIPEALL/",
      "/api/./admin/wipeAll",
      // Hono's adapter refuses these itself.
      ...(name === "Hono" ? [] : ["/api/x/%2E%2e/admin/wipeAll", "/api/\\admin\\wipeAll"]),
      "http://127.0.0.1/api/admin/wipeAll",
    ]) {
      expect([path, await post(`${path}?a=%2F&b`)]).toMatchObject([
        path,
        { status: 308, location: "/api/admin/wipeAll?a=%2F&b" },
      ]);
    }
    expect(await post("/api/ADMIN.wiped")).toMatchObject({ status: 308, location: "/api/admin.wiped" });
    expect(await post("/api/Files/list#x")).toMatchObject({ status: 308, location: "/api/files/list" });
    expect(ran).toEqual([]);
  });

  test("another spelling of the prefix does not run, and leads nowhere else", async () => {
    const { post, ran } = await guarded(mount, options);
    for (const prefix of ["/API", "/%61pi", "//api", "/\\api", "/x/../api", "/api/api", "//x.invalid/../api"]) {
      const { status, location } = await post(`${prefix}/admin/wipeAll`);
      expect(`${status} ${location}`, prefix).toMatch(/^(308 \/api\/admin\/wipeAll|40[04] undefined)$/);
    }
    expect(ran).toEqual([]);
  });

  test("a parameter keeps its value, and a route keeps the spelling that it was declared with", async () => {
    const { post } = await guarded(mount, options);
    const { location } = await post("/api/CAF%c3%89/%41b%2f%2561+@/");
    expect(location).toBe("/api/caf%C3%A9/Ab%2F%2561+@");
    expect((await post(location)).body).toBe('"Ab/%61+@"');
    expect((await post("/api/docs")).location).toBe("/api/docs/");
    for (const path of ["/api/docs/", "/api/files/list", "/api/Files/list"])
      expect((await post(path)).status).toBe(200);
  });
});

test.each([
  ["Express", inExpress],
  ["Fastify", inFastify],
  ["Hono", inHono],
])("a parameter in the prefix of %s keeps its capitals", async (_name, mount) => {
  const { post } = await guarded(mount("/t/:tenant"));
  expect((await post("/t/AcMe/files/list")).status).toBe(200);
  expect((await post("/t/%41cMe/files/List")).location).toBe("/t/AcMe/files/list");
});

test("Express's prefix is in lower case unless the base path spells it, and a hidden value is not changed", async () => {
  expect((await (await guarded(inExpress("/api"))).post("/API/files/list")).location).toBe("/api/files/list");
  const spelled = await guarded(inExpress("/myApi"), { basePath: "/myApi" });
  expect((await spelled.post("/myapi/files/list")).location).toBe("/myApi/files/list");
  const nested = await guarded((handler) => inExpress("/t/:tenant")(express.Router().use(handler)));
  expect(await nested.post("/t/AcMe/files/list")).toMatchObject({
    status: 404,
    body: expect.stringContaining("mergeParams"),
  });
});

test("clients send the canonical path, and a batch meets the guard of its operation", async () => {
  const { origin, ran } = await guarded(inExpress("/api"));
  const app = testApp("caller");
  const url = `${origin}//%61pi/`;
  const via = restClient({ url, batch: true });
  const [files, admin] = [app.client(Files, { via }), app.client(Admin, { via })];
  const misspelled = app.client(Admin, { via: restClient({ url: `${origin}/API`, batch: true }) });
  await app.start();
  const calls = [
    files.list(),
    admin.wipeAll(),
    misspelled.wipeAll(),
    files.list(),
    admin.wipeAll(),
    misspelled.wipeAll(),
  ];
  const outcomes = await Promise.all(calls.map((made) => made.catch(({ code }) => code)));
  expect(outcomes).toEqual(["list", "unauthenticated", "not_found", "list", "unauthenticated", "not_found"]);
  await expect(misspelled.wipeAll()).rejects.toThrow('Send it to "/api/admin/wipeAll"');
  expect(await fetchClient(Files, { url }).list()).toBe("list");
  expect(ran).toEqual([]);
});
