import { createApp, event, type Middleware } from "wirepact";
import { durable, type Store } from "wirepact/durable";
import { workflow } from "wirepact/workflow";
import { z } from "zod";
import type { Runner } from "../drivers/workflow-role.ts";
import { now } from "../harness/statistics.ts";
import { checkout } from "../workload/checkout.ts";
import { OrderPlaced } from "../workload/contract.ts";
import { ordersOfSize } from "../workload/order.ts";
import { copyOnPostgres, copyOnSqlite, firstSleeper } from "../workload/sleepers.ts";
import type { Timed } from "./wirepact-durable.ts";
import type { Options } from "./wirepact-stores.ts";

export interface WorkflowControls {
  /** Leaves this many runs asleep: one by the API, and the rest as copies of its rows. */
  putToSleep(count: number): Promise<void>;
  /** The timers that `status()` shows. */
  asleep(): Promise<Timed>;
  /** Throws unless the last of so many sleepers wakes when it is cancelled, and ends with its steps whole. */
  wakeLast(count: number): Promise<void>;
  /** Resolves to the milliseconds that one run of this many steps takes. */
  longRun(steps: number): Promise<number>;
}

const CountAsked = event("counts.asked", z.object({ id: z.number(), steps: z.number() }));
const dayMs = 86_400_000;

async function storeOf(options: Options): Promise<{ store: Store; copy(count: number): Promise<void> }> {
  if ("shop" in options) {
    const store = (await import("wirepact/sqlite")).sqlite(options.shop);
    return { store, copy: (count: number) => copyOnSqlite(store, count) };
  }
  const store = (await import("wirepact/postgres")).postgres(options.url);
  return { store, copy: (count: number) => copyOnPostgres(options.url, count) };
}

export async function runner(options: Options): Promise<Runner> {
  const { store, copy } = await storeOf(options);
  const waiting = new Map<number, () => void>();
  // A turn is over once its run's end or pause has committed. Polling with get() would add queries to each run.
  const tellEnds: Middleware = async ({ name, data }, next) => {
    await next();
    if (name === OrderPlaced.name || name === CountAsked.name) return;
    const { id } = data as { id: number };
    waiting.get(id)?.();
    waiting.delete(id);
  };
  const app = createApp({ name: "shop", middleware: [tellEnds] });
  const via = durable({ store });
  const [placed, asked] = [app.publisher(OrderPlaced, { via }), app.publisher(CountAsked, { via })];
  const checkouts = workflow(
    app,
    OrderPlaced,
    async (order, run) => {
      const label = await checkout(order, run.step);
      if (order.id >= firstSleeper) await run.sleep("before the review", dayMs);
      return label;
    },
    { via, name: "checkout", id: ({ id }) => id },
  );
  const counts = workflow(
    app,
    CountAsked,
    async ({ steps }, run) => {
      let count = 0;
      while (count < steps) count = await run.step(`step-${count}`, () => count + 1);
      return count;
    },
    { via, name: "count", id: ({ id }) => id },
  );
  await app.start();

  const turnOf = (id: number): Promise<void> => new Promise((resolve) => waiting.set(id, resolve));
  const run: Runner["run"] = (order) => Promise.all([turnOf(order.id), placed.publish(order)]);
  let longRunId = 0;
  const controls: WorkflowControls = {
    async putToSleep(count) {
      await run(ordersOfSize()(firstSleeper, now()));
      await via.flush();
      await copy(count - 1);
    },
    async asleep() {
      const startedAt = now();
      const { slots } = await via.status();
      return { ms: now() - startedAt, count: slots.reduce((sum, { waiting }) => sum + waiting, 0) };
    },
    async wakeLast(count) {
      const id = firstSleeper + count - 1;
      // Every copy has the order of the original.
      await Promise.all([turnOf(firstSleeper), checkouts.cancel(id)]);
      const found = await checkouts.get(id);
      if (found?.state === "cancelled" && found.steps.map(({ state }) => state).join() === "done,done,done,cancelled")
        return;
      throw new Error(`The cancelled run is stored as ${JSON.stringify(found)}.`);
    },
    async longRun(steps) {
      const [id, startedAt] = [--longRunId, now()];
      await Promise.all([turnOf(id), asked.publish({ id, steps })]);
      const ms = now() - startedAt;
      const found = await counts.get(id);
      if (found?.result === steps && found.steps.length === steps) return ms;
      throw new Error(`A run of ${steps} steps is ${found?.state}, with ${found?.steps.length}.`);
    },
  };
  return {
    run,
    controls,
    settled: () => via.flush(),
    async stored(id) {
      const found = await checkouts.get(id);
      return { result: found?.result, steps: found?.steps.length ?? 0 };
    },
  };
}
