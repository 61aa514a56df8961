import { AsyncLocalStorage } from "node:async_hooks";
import express from "express";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { call, service } from "wirepact";
import { memory } from "wirepact/memory";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { Placed, range } from "../durable/events.ts";
import { system } from "../durable/system.ts";
import { hosted } from "../rest/hosts.ts";
import { aborted, desk } from "../services/fixtures.ts";
import { gate, testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";

function storage() {
  const made = new AsyncLocalStorage();
  onTestFinished(() => made.disable());
  return made;
}

test("a handler does not get the context in which Wirepact was loaded", async () => {
  const user = storage();
  vi.resetModules();
  const { createApp } = await user.run("the first visitor", () => import("wirepact"));
  const [Who, app, via, found] = [service("who", { ask: call() }), createApp({ name: "shop" }), memory(), []];
  onTestFinished(() => app.stop());
  app.serve(Who, { ask: () => void found.push(user.getStore()) }, { via });
  const { ask } = app.client(Who, { via });
  await app.start();
  await ask();
  expect(found).toEqual([undefined]);
});

test("a handler that runs within its caller's turn shares no context with it, either way", async () => {
  const user = storage();
  const handler = () => {
    const found = user.getStore() ?? "nobody";
    user.enterWith("the handler");
    return found;
  };
  const { ask } = await desk({ ask: handler }, { via: memory({ serialize: false }) });
  const seen = await user.run("ann", async () => [await ask(), await ask(), user.getStore()]);
  expect(seen).toEqual(["nobody", "nobody", "ann"]);
});

test("a stream's producer is closed in its own context, and not in its reader's", async () => {
  const [user, closed] = [storage(), gate()];
  const middleware = [(_, next) => user.run("the producer", next)];
  const watch = (_, { signal }) => ({
    [Symbol.asyncIterator]: () => {
      let count = 0;
      const next = async () => ({ value: count++ === 0 ? 1 : await aborted(signal).then(() => 2) });
      return { next, return: () => closed.open(user.getStore()) };
    },
  });
  const client = await desk({ watch }, { serve: { middleware } });
  await user.run("the reader", async () => {
    for await (const _ of client.watch()) break;
  });
  expect(await closed.opened).toBe("the producer");
});

test("a mounted handler has the context that its framework gave its own request", async () => {
  const [user, via] = [storage(), restServer()];
  const host = express().use((request, _, next) => user.run(request.headers.authorization, next), via.handler);
  const [Who, app] = [service("who", { ask: call({ input: z.number(), output: z.any() }) }), testApp("shop")];
  app.serve(Who, { ask: () => user.getStore() }, { via });
  const { ask } = app.client(Who, { via: restClient({ url: await hosted(host) }) });
  await app.start();
  const names = range(20).map((n) => `user ${n}`);
  expect(await Promise.all(names.map((authorization) => ask(0, { headers: { authorization } })))).toEqual(names);
});

describe.each(backends)("on $name", (backend) => {
  test.each([false, true])(
    "a handler has only its own middleware's context (transactional: %s)",
    async (transactional) => {
      const [user, request, found] = [storage(), storage(), []];
      const shop = await system(backend).node("shop");
      const { publish } = shop.publisher(Placed);
      const handler = ({ n }) => {
        found[n] = [user.getStore(), request.getStore()];
        user.enterWith("an earlier handler");
      };
      const middleware = [({ data }, next) => request.run(data.n, next)];
      shop.on(Placed, "audit", handler, { transactional, middleware });
      await user.run("the starter", shop.start);
      await Promise.all(range(30).map((n) => user.run(`user ${n}`, publish, { key: `k${n % 15}`, n })));
      await expect.poll(() => found).toEqual(range(30).map((n) => [undefined, n]));
    },
  );
});
