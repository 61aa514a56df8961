// Rounds of work on messages that wait. Each round has an event of its own.
import { createApp, type Event, event, snooze } from "wirepact";
import { Arrivals } from "../drivers/arrivals.ts";
import { closedLoop } from "../drivers/closed-loop.ts";
import type { Rounds } from "../drivers/rounds.ts";
import { now } from "../harness/statistics.ts";
import { Order, ordersOfSize } from "../workload/order.ts";
import { rateOf } from "../workload/rate.ts";
import { busOf } from "./wirepact-jobs.ts";
import { logger } from "./wirepact-stores.ts";

const hourMs = 3_600_000;
const perPile = 500;
const slotsTouched = 5000;
const patience = { timeoutMs: 300_000 };
const orderOf = ordersOfSize();
let rounds = 0;

/** Each order has a key of its own, so that none waits behind another. */
const newEvent = (): Event<Order, Order> =>
  event(`orders.round-${++rounds}`, Order, { partitionKey: ({ id }) => String(id) });

function inPiles(count: number, publish: (orders: Order[]) => Promise<unknown>): Promise<unknown> {
  return closedLoop({ count: Math.ceil(count / perPile), inFlight: 2 }, (pile) => {
    const length = Math.min(perPile, count - pile * perPile);
    return publish(Array.from({ length }, (_, offset) => orderOf(pile * perPile + offset, now())));
  });
}

export const slots: Rounds = async (options) => ({
  async round(filled) {
    const [app, via, Due] = [createApp({ name: "shop", logger }), await busOf(options), newEvent()];
    const due = app.publisher(Due, { via });
    await app.start();
    await inPiles(filled, (orders) => due.publishMany(orders, { delayMs: hourMs, slot: ({ id }) => `order-${id}` }));

    const pace = { count: Math.min(filled, slotsTouched), inFlight: 64 };
    const idOf = (index: number): number => Math.floor((index * filled) / pace.count);
    const replace = await rateOf("replaced", pace.count, async () => {
      await closedLoop(pace, (index) =>
        due.publish(orderOf(idOf(index), now()), { delayMs: hourMs, slot: `order-${idOf(index)}` }),
      );
      // One that was added, and replaced none, would show as a further slot.
      const waiting = (await via.status()).slots.find((slot) => slot.event === Due.name)?.waiting ?? 0;
      return pace.count - (waiting - filled);
    });
    const cancel = await rateOf("cancelled", pace.count, async () => {
      let inTime = 0;
      await closedLoop(
        pace,
        (index) => due.cancel(`order-${idOf(index)}`),
        (wasInTime) => {
          if (wasInTime) inTime++;
        },
      );
      return inTime;
    });
    await app.stop();
    return { replace, cancel };
  },
});

/** The groups are paused after the snoozes, so that no handler competes with the call that is timed. */
export const operator: Rounds = async (options) => ({
  async round(count) {
    const Due = newEvent();
    const [group, moveTo] = [`old-${rounds}`, `new-${rounds}`];
    const arrivals = new Arrivals({ first: 0, count });
    const putOff = (order: Order): never => {
      arrivals.record(order);
      throw snooze(hourMs);
    };

    const [old, via] = [createApp({ name: "shop", logger }), await busOf(options)];
    const due = old.publisher(Due, { via });
    old.subscribe(Due, putOff, { via, group });
    await old.start();
    const snoozed = await rateOf("snoozed", count, async () => {
      await inPiles(count, (orders) => due.publishMany(orders));
      await arrivals.complete();
      await via.flush(patience);
      return count - arrivals.duplicates;
    });
    await via.pause(group);
    const retry = await rateOf("made due", count, () => via.retryNow({ group }));
    await old.stop();

    const [renamed, bus] = [createApp({ name: "shop", logger }), await busOf(options)];
    renamed.subscribe(Due, putOff, { via: bus, group: moveTo });
    await renamed.start();
    await bus.pause(moveTo);
    const move = await rateOf("moved", count, async () => (await bus.retire(group, { moveTo }))?.waiting ?? 0);
    await renamed.stop();
    return { snooze: snoozed, retry, move };
  },
});
