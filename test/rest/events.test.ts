import { once } from "node:events";
import { expect, test } from "vitest";
import { refuse } from "wirepact";
import { restClient, restServer } from "wirepact/rest";
import { gate, testApp } from "../support/apps.ts";
import { Placed, post } from "./shop.ts";

async function pair(handler, options = {}, verb = "subscribe") {
  const via = restServer({ listen: {} });
  const server = testApp("billing");
  server[verb](Placed, handler, { via, ...options });
  await server.start();
  const app = testApp("shop");
  const placed = app.publisher(Placed, { via: restClient({ url: via.url }) });
  await app.start();
  return { placed, server, url: `${via.url}/orders.placed` };
}

test("a publisher or a plain POST is answered once the handler has run", async () => {
  const seen = [];
  const { placed, url } = await pair(async ({ id }, ctx) => {
    await new Promise(setImmediate);
    seen.push([id, ctx.messageId, ctx.headers.note]);
  });
  const id = await placed.publish({ id: 1 }, { headers: { note: "hello" } });
  expect(seen).toEqual([[1, id, "hello"]]);
  expect((await post(url, '{"id":2}', { "wirepact-id": "two" })).status).toBe(204);
  expect(seen[1]).toEqual([2, "two", undefined]);
});

test("the sender sees a refusal and its own bad input, and nothing of any other failure", async () => {
  const { placed, url } = await pair(({ id }) => {
    throw id === 1 ? refuse("conflict", "Seen before.") : new Error("a secret");
  });
  await expect(placed.publish({ id: 1 })).rejects.toMatchObject({ code: "conflict", message: "Seen before." });
  const masked = await placed.publish({ id: 2 }).catch((error) => error);
  expect([masked.code, masked.message.includes("secret")]).toEqual(["internal", false]);
  expect((await post(url, '{"id":"x"}')).body).toMatchObject({ status: 400, issues: [{ path: "id" }] });
});

test("posted events fill a batch, which is not split if it fails, and each sender hears how it ended", async () => {
  const runs = [];
  const handler = (orders) => {
    runs.push(orders.map(({ id }) => id).sort());
    if (runs.length > 1) throw new Error("No.");
  };
  const { placed } = await pair(handler, { size: 2, waitMs: 600_000 }, "subscribeMany");
  const send = async (ids) =>
    (await Promise.allSettled(ids.map((id) => placed.publish({ id })))).map((one) => one.status);
  expect(await send([1, 2])).toEqual(["fulfilled", "fulfilled"]);
  expect(await send([3, 4])).toEqual(["rejected", "rejected"]);
  expect(runs).toEqual([
    [1, 2],
    [3, 4],
  ]);
});

test("events past the concurrency wait their turn", async () => {
  let running = 0;
  const peaks = [];
  const handler = async () => {
    peaks.push(++running);
    for (let turn = 0; turn < 20; turn++) await new Promise(setImmediate);
    running--;
  };
  const { placed } = await pair(handler, { concurrency: 1 });
  await Promise.all([1, 2, 3, 4, 5].map((id) => placed.publish({ id })));
  expect(peaks).toEqual([1, 1, 1, 1, 1]);
});

test("a publisher's signal cancels the handler, whose end frees its place", async () => {
  const began = gate();
  const handler = ({ id }, { signal }) => {
    began.open(signal);
    return id === 1 && once(signal, "abort");
  };
  const { placed } = await pair(handler, { concurrency: 1 });
  const controller = new AbortController();
  const publishing = placed.publish({ id: 1 }, { signal: controller.signal });
  const signal = await began.opened;
  controller.abort();
  await expect(publishing).rejects.toMatchObject({ code: "cancelled" });
  await placed.publish({ id: 2 });
  expect(signal.aborted).toBe(true);
});

test("a group and a second handler are refused at the start", async () => {
  const via = restServer();
  const app = testApp("billing");
  app.subscribe(Placed, () => {}, { via, group: "invoices" });
  app.subscribe(Placed, () => {}, { via });
  await expect(app.start()).rejects.toThrow(/no groups.*already has a handler/s);
});
