import { createServer } from "node:http";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { expectTypeOf } from "vitest";
import { type AuthRequest, call, createApp, event, service, stream } from "wirepact";
import { fetchClient } from "wirepact/fetch";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";

const { handler, url } = restServer();
createServer(handler);
express().use("/api", handler);
Fastify().all("/api/*", handler);
new Hono().use("/api/*", handler);

const Orders = service("orders", { get: call({ input: z.number(), output: z.date() }) });
const Feed = service("feed", { watch: stream({ output: z.string() }) });
const app = createApp({ name: "shop" });

expectTypeOf(fetchClient(Orders, { url, fetch }).get(1)).toEqualTypeOf<Promise<Date>>();
// @ts-expect-error: the input is a number
fetchClient(Orders, { url }).get("1");
// @ts-expect-error: REST carries no streams
fetchClient(Feed, { url });
// @ts-expect-error: REST carries no streams
app.client(Feed, { via: restClient({ url }) });
// @ts-expect-error: a server cannot call
app.client(Orders, { via: restServer() });

const edge = createApp({ name: "edge", context: ["tenant"] });
const identify = (_: AuthRequest) => ({ isStaff: true });
const [Pings, Pinged] = [service("pings", { ping: call() }), event("pinged", z.string())];
const trusting = { via: restServer(), authenticate: identify };
edge.serve(Pings, { ping() {} }, { ...trusting, trustContext: (auth) => auth.isStaff });
edge.subscribe(Pinged, () => {}, { ...trusting, trustContext: (auth) => auth.isStaff });
// @ts-expect-error: the identity has no such member
edge.subscribe(Pinged, () => {}, { ...trusting, trustContext: (auth) => auth.isAdmin });
// @ts-expect-error: the answer cannot be a promise
edge.serve(Pings, { ping() {} }, { ...trusting, trustContext: async () => true });
