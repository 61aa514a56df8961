// Rounds of workflow runs that do more than `checkout`. Each round has a workflow and events of its own.
import { randomBytes } from "node:crypto";
import { createApp, event } from "wirepact";
import { on, workflow } from "wirepact/workflow";
import { Arrivals } from "../drivers/arrivals.ts";
import { closedLoop } from "../drivers/closed-loop.ts";
import type { Rounds } from "../drivers/rounds.ts";
import { now } from "../harness/statistics.ts";
import { Order, ordersOfSize } from "../workload/order.ts";
import { rateOf } from "../workload/rate.ts";
import { busOf } from "./wirepact-jobs.ts";
import { logger } from "./wirepact-stores.ts";

const bytesInAll = 100e6;
const mostRuns = 2000;
const patience = { timeoutMs: 300_000 };
const orderOf = ordersOfSize();
const id = (order: Order): number => order.id;
let rounds = 0;

function publishEach(count: number, publisher: { publish(order: Order): Promise<unknown> }): Promise<unknown> {
  return closedLoop({ count, inFlight: 64 }, (index) => publisher.publish(orderOf(index, now())));
}

/** Three steps, each of whose results has so many bytes. The rate is of megabytes of results. */
export const results: Rounds = async (options) => ({
  async round(bytes) {
    const name = `round-${++rounds}`;
    const count = Math.min(mostRuns, Math.ceil(bytesInAll / (3 * bytes)));
    const text = randomBytes(bytes).toString("base64").slice(0, bytes);
    const [app, via, Placed] = [
      createApp({ name: "shop", logger }),
      await busOf(options),
      event(`placed.${name}`, Order),
    ];
    const ends = new Arrivals({ first: 0, count });
    const placed = app.publisher(Placed, { via });
    const runs = workflow(
      app,
      Placed,
      async (order, run) => {
        let total = 0;
        for (const step of ["fetch", "convert", "sign"]) total += (await run.step(step, () => text)).length;
        ends.record(order);
        return total;
      },
      { via, name, id },
    );
    await app.start();
    const rate = await rateOf("done", count, async () => {
      await publishEach(count, placed);
      await ends.complete();
      await via.flush(patience);
      return (await runs.get(count - 1))?.result === 3 * bytes ? count : 0;
    });
    await app.stop();
    return { "": (rate * 3 * bytes) / 1e6 };
  },
});

/** So many runs begin to wait, and then each is sent its event. */
export const waits: Rounds = async (options) => ({
  async round(count) {
    const name = `round-${++rounds}`;
    const [Placed, Shipped] = [event(`placed.${name}`, Order), event(`shipped.${name}`, Order)];
    const [app, via] = [createApp({ name: "shop", logger }), await busOf(options)];
    const [starts, ends] = [new Arrivals({ first: 0, count }), new Arrivals({ first: 0, count })];
    const [placed, shipped] = [app.publisher(Placed, { via }), app.publisher(Shipped, { via })];
    workflow(
      app,
      Placed,
      async (order, run) => {
        starts.record(order);
        const got = await run.waitFor("shipment", Shipped, { timeoutMs: 3_600_000 });
        if (got?.data.id === order.id) ends.record(order);
      },
      { via, name, id, awaits: [on(Shipped, id)] },
    );
    await app.start();
    const rateTo = (state: "waiting" | "done", publisher: typeof placed, arrivals: Arrivals): Promise<number> =>
      rateOf(state, count, async () => {
        await publishEach(count, publisher);
        await arrivals.complete();
        await via.flush(patience);
        return (await via.status()).runs.find((runs) => runs.workflow === name && runs.state === state)?.count ?? 0;
      });
    const rates = { begin: await rateTo("waiting", placed, starts), wake: await rateTo("done", shipped, ends) };
    await app.stop();
    return rates;
  },
});
