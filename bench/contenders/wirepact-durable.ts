// Durable events on either store, in any layout, with the controls that the growth rows need.
import { setTimeout as sleep } from "node:timers/promises";
import { retryAfter } from "wirepact";
import { type DeadLetterQuery, type Durable, type Status, schedule } from "wirepact/durable";
import { closedLoop } from "../drivers/closed-loop.ts";
import type { HandleCopy, Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { now } from "../harness/statistics.ts";
import { OrderArchived, OrderPlaced } from "../workload/contract.ts";
import { type Order, ordersOfSize } from "../workload/order.ts";
import { hourlyAllowance, largeTenant, ofLargeTenant, regionOf, tenantOf } from "../workload/tenants.ts";
import { nodeOf, type Options } from "./wirepact-stores.ts";

/** Why messages wait. */
export type Backlog = "held" | "delayed" | "blocked" | "slots" | "throttled";

/** What a call found, and how long it took. */
export interface Timed {
  readonly count: number;
  readonly ms: number;
}

export interface Controls {
  /** The messages that `status()` shows as waiting for this reason. */
  waiting(backlog: Backlog): Promise<Timed>;
}

export interface SenderControls extends Controls {
  /** Publishes messages that cannot be handled. Their ids are above any that the row's other traffic uses. */
  pileUp(backlog: Backlog, count: number): Promise<void>;
  /** Makes dead letters of all that is held. The count is of all dead letters. */
  giveUp(): Promise<Timed>;
  list(query: DeadLetterQuery): Promise<Timed>;
  /** The commits so far that held a business transaction. */
  ownCommits(): number;
  /** The schedules that `status()` shows with a tick to come. */
  scheduled(): Promise<number>;
}

const downApp = "archive";
const failingCustomer = "customer-failing";
const firstWaitingId = 1e9;
const perPile = 500;
const hourMs = 3_600_000;
const patience = { timeoutMs: 300_000 };

const counts: Record<Backlog, (status: Status) => number | undefined> = {
  held: ({ destinations }) => destinations.find(({ destination }) => destination === downApp)?.waiting,
  delayed: ({ outbox }) => outbox.delayed,
  blocked: ({ groups: [group] }) => group && group.blocked + group.retrying,
  slots: ({ slots: [slot] }) => slot?.waiting,
  throttled: ({ groups: [group] }) => group?.limits?.[0]?.waiting,
};

const limits = {
  unreached: { concurrency: 10_000, by: regionOf },
  hourly: { rate: { count: hourlyAllowance, perMs: hourMs }, by: tenantOf },
};

async function timed(count: () => Promise<number>): Promise<Timed> {
  const startedAt = now();
  return { count: await count(), ms: now() - startedAt };
}

function controlsOf(bus: Durable): Controls {
  return {
    // The usual call is the one that is timed, though its counts stop short of these backlogs.
    async waiting(backlog): Promise<Timed> {
      const { ms } = await timed(async () => counts[backlog](await bus.status()) ?? 0);
      return { ms, count: counts[backlog](await bus.status({ exact: true })) ?? 0 };
    },
  };
}

export async function sender(options: Options): Promise<Sender> {
  const { app, bus, placing } = await nodeOf(options);
  let ownCommits = 0;
  const publish = placing(() => ownCommits++);
  const placed = app.publisher(OrderPlaced, { via: bus });
  const archived = options.hasDownApp ? app.publisher(OrderArchived, { via: bus, expect: [downApp] }) : placed;
  const orderOf = ordersOfSize();
  const farHour = (new Date().getUTCHours() + 12) % 24;
  for (let number = 0; number < (options.schedules ?? 0); number++) {
    const timing = { name: `daily-${number}`, cron: `${number % 60} ${farHour} * * *` };
    schedule(app, OrderPlaced, () => orderOf(firstWaitingId + number, now()), { via: bus, ...timing });
  }
  await app.start();

  // A flush would wait for the app that is down, or for the limit.
  const canFlush = !options.hasDownApp && options.limit !== "hourly";
  const piles: Record<Backlog, (orders: Order[]) => Promise<unknown>> = {
    held: (orders) => archived.publishMany(orders),
    delayed: (orders) => placed.publishMany(orders, { delayMs: hourMs }),
    blocked: (orders) => placed.publishMany(orders.map((order) => ({ ...order, customerId: failingCustomer }))),
    slots: (orders) => placed.publishMany(orders, { delayMs: hourMs, slot: ({ id }) => `order-${id}` }),
    throttled: (orders) => placed.publishMany(orders.map(ofLargeTenant)),
  };
  const controls: SenderControls = {
    ...controlsOf(bus),
    async pileUp(backlog, waiting) {
      const count = waiting + (backlog === "throttled" ? hourlyAllowance : 0);
      await closedLoop({ count: Math.ceil(count / perPile), inFlight: 2 }, (index) => {
        const length = Math.min(perPile, count - index * perPile);
        const first = firstWaitingId + index * perPile;
        return piles[backlog](Array.from({ length }, (_, offset) => orderOf(first + offset, now())));
      });
      if (canFlush) await bus.flush(patience);
    },
    async giveUp() {
      while (!(await bus.status()).destinations.some(({ heldBecause }) => heldBecause)) await sleep(100);
      return timed(async () => {
        await bus.retireDestination(downApp);
        return (await bus.status()).deadLetters;
      });
    },
    list: (query) => timed(async () => (await bus.deadLetters.list(query)).items.length),
    ownCommits: () => ownCommits,
    scheduled: async () => (await bus.status()).schedules.filter(({ nextTickAt }) => nextTickAt).length,
  };
  return { publish, controls, settled: canFlush ? () => bus.flush(patience) : undefined };
}

export async function receiver(options: Options, _handle: unknown, handle: HandleCopy): Promise<Receiver> {
  const { groups = 1, destinations = 1, transactional, limit } = options;
  const buses: Durable[] = [];
  for (let destination = 0; destination < destinations; destination++) {
    const { app, bus, invoicing } = await nodeOf(options, destination);
    for (let number = 0; number < groups; number++) {
      const group = `invoices-${number}`;
      const handler = (order: Order): void => {
        if (order.customerId === failingCustomer) throw retryAfter(hourMs);
        if (tenantOf(order) !== largeTenant) handle(order, destination * groups + number);
      };
      if (transactional) await invoicing(group, handler);
      else app.subscribe(OrderPlaced, handler, { via: bus, group, ...(limit && { limit: limits[limit] }) });
    }
    await app.start();
    buses.push(bus);
  }
  return {
    controls: controlsOf(buses[0] as Durable),
    settled: limit === "hourly" ? undefined : () => Promise.all(buses.map((bus) => bus.flush(patience))),
  };
}
