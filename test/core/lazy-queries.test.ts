import { describe, expect, test } from "vitest";
import { call, currentContext, event, service, stream } from "wirepact";
import { harness } from "wirepact/testing";
import { z } from "zod";
import { gate, testApp } from "../support/apps.ts";
import { lazyQuery } from "../support/lazy-query.ts";

const number = z.number();
const schemaOf = (query) => ({ "~standard": { version: 1, vendor: "test", validate: (value) => query({ value }) } });
const passOn = (_, next) => next();

/** Middleware that calls `next` from a queue, whose context is nobody's. */
function queueing() {
  const { opened, open } = gate();
  const result = opened.then((next) => next());
  return (_, next) => {
    open(next);
    return result;
  };
}

/* Each of these registers, and gives what sends 7 and resolves to what arrived. */

const events =
  ({ schema = number, handler = (_: unknown) => undefined, ...options }) =>
  (app, via) => {
    let seen: unknown;
    const recording = (data) => {
      seen = data;
      return handler(data);
    };
    app.subscribe(event("noted", schema), recording, { via, ...options });
    const { publish } = app.publisher(event("noted", number), { via });
    return async () => {
      await publish(7);
      await via.settled();
      if (via.deadLetters().length > 0) throw new Error(via.deadLetters()[0].reason);
      return seen;
    };
  };

const calls =
  ({ input = number, output = number, handler = (n) => n, client = {}, ...options }) =>
  (app, via) => {
    const desk = service("desk", { ask: call({ input, output }) });
    app.serve(desk, { ask: handler }, { via, ...options });
    const { ask } = app.client(desk, { via, ...client });
    return () => ask(7);
  };

const streams =
  ({ output = number, handler = (n) => [n], client = {}, ...options }) =>
  (app, via) => {
    const desk = service("desk", { list: stream({ input: number, output }) });
    app.serve(desk, { list: handler }, { via, ...options });
    const { list } = app.client(desk, { via, ...client });
    return async () => {
      const items = [];
      for await (const item of list(7)) items.push(item);
      return items[0];
    };
  };

function iterableOf(step) {
  const steps = [step, { done: true }];
  return { [Symbol.asyncIterator]: () => ({ next: () => steps.shift() }) };
}

const places = {
  "an event's handler": (query) => events({ handler: query }),
  "an event's handler in middleware": (query) => events({ handler: query, middleware: [passOn] }),
  "an event's handler behind a queue": (query) => events({ handler: query, middleware: [queueing()] }),
  "an event's handler after an asynchronous guard": (query) => events({ handler: query, authenticate: async () => 1 }),
  "an event's middleware": (query) => events({ middleware: [(_, next) => query(next())] }),
  "a subscriber's authenticate": (query) => events({ authenticate: () => query("ann") }),
  "a subscriber's schema": (query) => events({ schema: schemaOf(query) }),
  "a publisher's schema": (query) => (app, via) => {
    const { publish } = app.publisher(event("noted", schemaOf(query)), { via });
    return () => publish(7).then(() => via.published(event("noted", number))[0]);
  },
  "a call's handler": (query) => calls({ handler: query }),
  "a call's handler in middleware": (query) => calls({ handler: query, middleware: [passOn] }),
  "a call's handler behind a queue": (query) => calls({ handler: query, middleware: [queueing()] }),
  "a server's middleware": (query) => calls({ middleware: [(_, next) => query(next())] }),
  "a server's authenticate": (query) => calls({ authenticate: () => query("ann") }),
  "an input's schema": (query) => calls({ input: schemaOf(query) }),
  "an output's schema": (query) => calls({ output: schemaOf(query) }),
  "a call's headers": (query) => calls({ client: { headers: () => query({}) } }),
  "a client's middleware": (query) => calls({ client: { middleware: [(_, next) => query(next())] } }),
  "a stream's handler": (query) => streams({ handler: (n) => query([n]) }),
  "a stream's item": (query) => streams({ handler: (n) => [query(n)] }),
  "a stream's iterator": (query) => streams({ handler: (value) => iterableOf(query({ value })) }),
  "an item's schema": (query) => streams({ output: schemaOf(query) }),
  "a stream's headers": (query) => streams({ client: { headers: () => query({}) } }),
  "the work of withContext": (query) => (app) => () => app.withContext({ values: { user: "ann" } }, () => query(7)),
};

describe.each(Object.keys(places))("a lazy query from %s", (place) => {
  async function send(run) {
    const app = testApp("shop", { context: ["user"] });
    const act = places[place]((value) => lazyQuery(() => run(value)))(app, harness());
    await app.start();
    if (place.includes("withContext")) return await act();
    return app.withContext({ values: { user: "ann" } }, act);
  }

  test("runs once, in its own context", async () => {
    const runs = [];
    const result = await send((value) => {
      runs.push(currentContext().values.user);
      return value;
    });
    expect([result, runs]).toEqual([7, ["ann"]]);
  });

  test("fails the work when it throws", async () => {
    let runs = 0;
    const failing = send(() => {
      runs++;
      throw new Error("It broke.");
    });
    await expect(failing).rejects.toThrow();
    expect(runs).toBe(1);
  });
});
