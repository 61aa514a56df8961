import { setTimeout as sleep } from "node:timers/promises";
import { load } from "../harness/load.ts";
import { now, type Percentiles } from "../harness/statistics.ts";
import { type Order, ordersOfSize } from "../workload/order.ts";
import { Arrivals, type Range } from "./arrivals.ts";
import { closedLoop, type Load } from "./closed-loop.ts";

interface Controlled {
  /** Further methods, which the harness may call in that process. */
  readonly controls?: object;
}

/** Where several groups or apps get every order, `copy` numbers them from 0. */
export type HandleCopy = (order: Order, copy: number) => void;

export interface Sender extends Controlled {
  /**
   * Validates the orders and publishes them, in one business transaction where the row has one.
   * For a latency row it calls `onCommit` just before it asks for the commit.
   */
  publish(orders: readonly Order[], onCommit?: () => void): Promise<unknown>;
  /** Resolves when the sender's own store, if it has one, owes nothing more. */
  settled?(): Promise<unknown>;
}

export interface Receiver extends Controlled {
  /** Called once every order has been handled. Resolves when its own store, if it has one, has committed that. */
  settled?(): Promise<unknown>;
}

/** The exports of a contender's module. The receiver starts first, and passes each validated order to `handle`. */
export interface Contender<Options> {
  sender(options: Options): Promise<Sender>;
  receiver(options: Options, handle: (order: Order) => void, handleCopy: HandleCopy): Promise<Receiver>;
}

export interface Shape {
  readonly perTransaction: number;
  readonly inFlight: number;
  /** The orders have one customer between them, or one each. By default they have one of 10,000. */
  readonly keys?: "one" | "each";
}

interface Setup {
  readonly contender: string;
  readonly options: unknown;
  readonly orderBytes?: number | undefined;
}

interface SenderRole {
  publish(range: Range, shape: Shape): Promise<Load>;
  /** Publishes each order after a pause. Resolves to each one's time from the start of its transaction to its commit. */
  trickle(range: Range, pauseMs: number): Promise<number[]>;
  /** The same at a steady rate: each order begins at its time, whether or not those before it have committed. */
  pace(range: Range, perSecond: number): Promise<number[]>;
  /** Resolves to the time of its last settlement. */
  settle(): Promise<number>;
}

interface ReceiverRole {
  expect(range: Range, copies?: number): void;
  settle(): Promise<number>;
  eachMs(): number[];
  report(): Percentiles & { readonly duplicates: number };
}

export async function sender({ contender, options, orderBytes }: Setup): Promise<SenderRole> {
  const orderOf = ordersOfSize(orderBytes);
  const start = await load<Contender<unknown>["sender"]>(contender, "sender");
  const side = await start(options);

  function keyed(id: number, placedAt: number, keys: Shape["keys"]): Order {
    const order = orderOf(id, placedAt);
    // Multiplying by an odd number gives every id its own key, in no order.
    if (keys) order.customerId = `customer-${keys === "one" ? "hot" : Math.imul(id, 0x9e3779b1) >>> 0}`;
    return order;
  }

  async function leadOf(id: number): Promise<number> {
    const startedAt = now();
    let leadMs: number | undefined;
    await side.publish([orderOf(id, startedAt)], () => {
      leadMs = now() - startedAt;
    });
    if (leadMs === undefined) throw new Error(`bench/${contender} must call onCommit in each publish.`);
    return leadMs;
  }

  return {
    ...side.controls,
    publish: ({ first, count }, { perTransaction, inFlight, keys }) =>
      closedLoop({ count: Math.ceil(count / perTransaction), inFlight }, (index) => {
        const startedAt = now();
        const orders: Order[] = [];
        const end = Math.min(count, (index + 1) * perTransaction);
        for (let offset = index * perTransaction; offset < end; offset++)
          orders.push(keyed(first + offset, startedAt, keys));
        return side.publish(orders);
      }),
    async trickle({ first, count }, pauseMs) {
      const leadsMs: number[] = [];
      for (let id = first; id < first + count; id++) {
        // Uneven, so that the orders do not fall in step with anyone's polling.
        await sleep(pauseMs * (0.75 + Math.random() / 2));
        leadsMs.push(await leadOf(id));
      }
      return leadsMs;
    },
    async pace({ first, count }, perSecond) {
      const leadsMs: Promise<number>[] = [];
      const startedAt = now();
      while (leadsMs.length < count) {
        const due = Math.min(count, ((now() - startedAt) * perSecond) / 1000);
        while (leadsMs.length < due) leadsMs.push(leadOf(first + leadsMs.length));
        await sleep(1);
      }
      return Promise.all(leadsMs);
    },
    async settle() {
      await side.settled?.();
      return now();
    },
  };
}

export async function receiver({ contender, options }: Setup): Promise<ReceiverRole> {
  let arrivals = new Arrivals({ first: 0, count: 0 });
  const start = await load<Contender<unknown>["receiver"]>(contender, "receiver");
  const side = await start(
    options,
    (order) => arrivals.record(order),
    (order, copy) => arrivals.record(order, copy),
  );
  return {
    ...side.controls,
    expect(range, copies) {
      arrivals = new Arrivals(range, copies);
    },
    async settle() {
      await arrivals.complete();
      await side.settled?.();
      return now();
    },
    eachMs: () => arrivals.eachMs(),
    report: () => ({ ...arrivals.latencies(), duplicates: arrivals.duplicates }),
  };
}

export async function both(setup: Setup): Promise<SenderRole & ReceiverRole> {
  const [receiving, sending] = [await receiver(setup), await sender(setup)];
  const settle = async (): Promise<number> => Math.max(await receiving.settle(), await sending.settle());
  return { ...sending, ...receiving, settle };
}
