import { expect, onTestFinished, test, vi } from "vitest";
import { event } from "wirepact";
import { memory } from "wirepact/memory";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { gate, testApp } from "../support/apps.ts";
import { aborted, desk } from "./fixtures.ts";

const turn = () => new Promise(setImmediate);

test.each([true, false])("required order holds when a call times out (serialize: %s)", async (serialize) => {
  const [end, ended, require] = [gate(), [], { ordering: "per-channel" }];
  const handler = async (n) => ended.push(n === 1 ? await end.opened : n);
  const { ask } = await desk({ ask: handler }, { via: memory({ serialize }), serve: { require, timeoutMs: 50 } });
  await expect(ask(1)).rejects.toMatchObject({ code: "timeout" });
  const second = ask(2);
  await turn();
  end.open(1);
  await second;
  expect(ended).toEqual([1, 2]);
});

test("a handler keeps its place when middleware answers without it", async () => {
  const [end, ended] = [gate(), []];
  const hasty = ({ data }, next) => (data === 1 ? Promise.race([next(), Promise.reject(new Error("no"))]) : next());
  const handler = async (n) => ended.push(n === 1 ? await end.opened : n);
  const { ask } = await desk({ ask: handler }, { serve: { concurrency: 1, middleware: [hasty] } });
  await expect(ask(1)).rejects.toMatchObject({ code: "internal" });
  const second = ask(2);
  await turn();
  end.open(1);
  await second;
  expect(ended).toEqual([1, 2]);
});

test("a call's handler that never ends gives up its place after a minute, with a warning", async () => {
  const handler = (n) => (n === 1 ? new Promise(() => {}) : n);
  const { ask, server } = await desk({ ask: handler }, { serve: { concurrency: 1, timeoutMs: 10 } });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const answers = [];
  for (const n of [1, 2]) ask(n, { timeoutMs: 100_000 }).then(answers.push.bind(answers), (e) => answers.push(e.code));
  await turn();
  await vi.advanceTimersByTimeAsync(60_009);
  expect(answers).toEqual(["timeout"]);
  await vi.advanceTimersByTimeAsync(1);
  vi.useRealTimers();
  await expect.poll(() => answers).toEqual(["timeout", 2]);
  expect(server.logs.at(-1)).toMatchObject({ level: "warn", message: expect.stringContaining("ctx.signal") });
});

test("a posted event whose sender has left keeps its place until its handler ends", async () => {
  const Noted = event("noted", z.number());
  const [via, server, client] = [restServer({ listen: { port: 0 } }), testApp("server"), testApp("client")];
  const [began, end, ended] = [gate(), gate(), []];
  const handler = async (n, ctx) => {
    began.open(ctx);
    ended.push(n === 1 ? await end.opened : n);
  };
  server.subscribe(Noted, handler, { via, concurrency: 1 });
  await server.start();
  const { publish } = client.publisher(Noted, { via: restClient({ url: via.url }) });
  await client.start();
  const leaving = new AbortController();
  const first = publish(1, { signal: leaving.signal }).catch(({ code }) => code);
  const { signal } = await began.opened;
  leaving.abort();
  await Promise.all([first, aborted(signal)]);
  await expect(publish(2, { signal: AbortSignal.timeout(200) })).rejects.toMatchObject({ code: "cancelled" });
  expect(ended).toEqual([]);
  end.open(1);
  await publish(3);
  expect([ended[0], ended.at(-1)]).toEqual([1, 3]);
});

test.each([
  ["Raise its concurrency", { concurrency: 1 }],
  ["Drop its per-channel ordering", { require: { ordering: "per-channel" } }],
])("a request that expires behind a full service is logged, unlike one that only waits: %s", async (remedy, serve) => {
  const [end, hint] = [gate(), ({ message }) => message.includes(remedy)];
  const { ask, server } = await desk({ ask: async (n) => n || end.opened }, { serve });
  await Promise.all([1, 2, 3].map((n) => ask(n)));
  expect(server.logs.filter(hint)).toEqual([]);
  const held = ask(0);
  for (const n of [4, 5]) await expect(ask(n, { timeoutMs: 20 })).rejects.toMatchObject({ code: "timeout" });
  end.open();
  await Promise.all([held, ask(6)]);
  expect(server.logs.filter(hint)).toMatchObject([{ level: "warn", service: "desk", concurrency: 1 }]);
});
