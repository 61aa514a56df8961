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
// @ts-expect-error: streams need the option
fetchClient(Feed, { url });
// @ts-expect-error: streams need the option
fetchClient(Feed, { url, streams: false });
// @ts-expect-error: streams need the option
app.client(Feed, { via: restClient({ url }) });
// @ts-expect-error: streams need the option
app.serve(Feed, { watch: () => ["a"] }, { via: restServer() });
// @ts-expect-error: every transport in a list needs it
app.serve(Feed, { watch: () => ["a"] }, { via: [restServer({ streams: true }), restServer({ streams: false })] });
app.serve(Feed, { watch: () => ["a"] }, { via: restServer({ streams: true }) });
app.client(Feed, { via: restClient({ url, streams: true }) });
expectTypeOf(fetchClient(Feed, { url, streams: true }).watch()).toExtend<AsyncIterable<string>>();
expectTypeOf(restServer({ streams: true }).semantics.nativeStreaming).toEqualTypeOf<true>();
expectTypeOf(restClient({ url }).semantics.nativeStreaming).toEqualTypeOf<false>();
// A value that is known only at run time is left to the start-up check.
app.client(Feed, { via: restClient({ url, streams: url.length > 0 }) });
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
