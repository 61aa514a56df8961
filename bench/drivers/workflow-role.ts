import { load } from "../harness/load.ts";
import { now } from "../harness/statistics.ts";
import { labelOf } from "../workload/checkout.ts";
import { type Order, ordersOfSize } from "../workload/order.ts";
import type { Range } from "./arrivals.ts";
import { closedLoop, type Load } from "./closed-loop.ts";

/** What a contender's `runner` export resolves to. */
export interface Runner {
  /** Starts the order's checkout, and resolves once the run's end has committed. */
  run(order: Order): Promise<unknown>;
  /** Reads an order's run from the store. The result is `undefined` unless the run is done. */
  stored(id: number): Promise<{ readonly result: unknown; readonly steps: number }>;
  /** Resolves when the store has committed all else that the runs caused. */
  settled?(): Promise<unknown>;
  /** Further methods, which the harness may call in that process. */
  readonly controls?: object;
}

interface Setup {
  readonly contender: string;
  readonly options: unknown;
  readonly orderBytes?: number | undefined;
}

interface RunnerRole {
  run(range: Range, inFlight: number): Promise<Load>;
  /** Throws unless the store has every run of the range, with its three steps and the right result. */
  audit(range: Range): Promise<void>;
}

export async function runner({ contender, options, orderBytes }: Setup): Promise<RunnerRole> {
  const orderOf = ordersOfSize(orderBytes);
  const start = await load<(options: unknown) => Promise<Runner>>(contender, "runner");
  const side = await start(options);
  return {
    ...side.controls,
    async run({ first, count }, inFlight) {
      const runs = await closedLoop({ count, inFlight }, (index) => side.run(orderOf(first + index, now())));
      await side.settled?.();
      return { ...runs, elapsedMs: now() - runs.startedAt };
    },
    async audit({ first, count }) {
      await closedLoop({ count, inFlight: 8 }, async (index) => {
        const order = orderOf(first + index, 0);
        const found = await side.stored(order.id);
        if (found.result === labelOf(order) && found.steps === 3) return;
        throw new Error(`The run of order ${order.id} is stored as ${JSON.stringify(found)}.`);
      });
    },
  };
}
