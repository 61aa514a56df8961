import { call, createApp, event, service } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { z } from "zod";

const Placed = event("orders.placed", z.number());
const Maths = service("maths", { double: call({ input: z.number(), output: z.number() }) });
const numbers = Array.from({ length: 300 }, (_, index) => index);

let app: ReturnType<typeof createApp>;
let handled: number[];
const note = (id: number): void => void handled.push(id);

beforeEach(() => {
  jest.useFakeTimers();
  app = createApp({ name: "shop" });
  handled = [];
});
afterEach(async () => {
  await app.stop();
  jest.useRealTimers();
});

test("memory() carries events and calls while the clock stands still", async () => {
  const via = memory();
  const placed = app.publisher(Placed, { via });
  const last = new Promise((resolve) =>
    app.subscribe(Placed, (id) => handled.push(id) === 300 && resolve(id), { via }),
  );
  app.serve(Maths, { double: (number) => 2 * number }, { via, concurrency: 2 });
  const maths = app.client(Maths, { via });
  await app.start();

  await Promise.all(numbers.map((id) => placed.publish(id)));
  await last;
  expect(handled).toEqual(numbers);
  expect(await Promise.all(numbers.map((number) => maths.double(number)))).toEqual(numbers.map((n) => 2 * n));
});

test("a call times out when the test moves the clock", async () => {
  const via = memory();
  app.serve(Maths, { double: (_, { signal }) => new Promise((_, fail) => (signal.onabort = fail)) }, { via });
  const maths = app.client(Maths, { via, timeoutMs: 60_000 });
  await app.start();

  const outcome = maths.double(1).catch((error) => error.code);
  await jest.advanceTimersByTimeAsync(60_000);
  expect(await outcome).toBe("timeout");
});

test("the harness settles, and moves its own clock", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const placed = app.publisher(Placed, { via });
  app.subscribe(Placed, note, { via, group: "packing", transactional: true });
  await app.start();

  await placed.publish(1);
  await placed.publish(2, { delayMs: 60_000 });
  await via.settled();
  expect(handled).toEqual([1]);
  await via.advance(60_000);
  expect(handled).toEqual([1, 2]);
});

test.each([false, true])("durable on SQLite flushes, with transactional: %s", async (isTransactional) => {
  const store = sqlite(":memory:");
  const via = durable({ store });
  const placed = app.publisher(Placed, { via });
  if (isTransactional) app.subscribe(Placed, note, { via, group: "packing", transactional: true });
  else app.subscribe(Placed, note, { via, group: "packing" });
  await app.start();

  for (const id of numbers) await store.transaction((tx) => void placed.publishIn(tx, id));
  await via.flush();
  await placed.publish(300);
  await via.flush();
  expect(handled.sort((a, b) => a - b)).toEqual([...numbers, 300]);
});

test("on durable, a delay and a retry follow the fake clock, even through a jump past the lease", async () => {
  const via = durable({ store: sqlite(":memory:") });
  const placed = app.publisher(Placed, { via });
  const failOnce = (id: number): void => {
    if (handled.push(id) === 1) throw new Error("Not yet.");
  };
  app.subscribe(Placed, failOnce, { via, group: "packing" });
  await app.start();

  await placed.publish(1);
  await placed.publish(2, { delayMs: 60_000 });
  await placed.publish(3, { delayMs: 3_600_000 });
  await via.flush();
  expect(handled).toEqual([1]);
  await jest.advanceTimersByTimeAsync(10_000);
  await via.flush();
  expect(handled).toEqual([1, 1]);
  await jest.advanceTimersByTimeAsync(50_000);
  await via.flush();
  expect(handled).toEqual([1, 1, 2]);
  jest.advanceTimersByTime(3_600_000);
  await via.flush();
  expect(handled).toEqual([1, 1, 2, 3]);
});
