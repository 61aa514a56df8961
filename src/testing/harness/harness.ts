import { setImmediate } from "node:timers/promises";
import { WirepactError } from "../../contract/errors.ts";
import type { Event } from "../../contract/event.ts";
import { isDate } from "../../contract/kinds.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { type Durable, durable } from "../../durable/durable.ts";
import { linkWithCalls } from "../../runtime/emulation/link.ts";
import { type Memory, memory } from "../../transports/memory/memory.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import type { Plan, Transport } from "../../transports/port/transport.ts";
import type { CommitMarkers } from "./commit-markers.ts";
import { type GivenUp, HarnessDeadLetters } from "./dead-letters.ts";
import type { Sent } from "./delivery.ts";
import { Exchange } from "./exchange.ts";
import { type Bench, HarnessLink } from "./link.ts";
import { RunBook } from "./runs/book.ts";
import { HarnessSchedules } from "./schedules.ts";
import { type Steering, steeringOf } from "./steering.ts";
import type { TransactingStore } from "./transacting.ts";

export interface HarnessOptions {
  /** False stops an at-least-once harness from running each handler twice. Default: true. */
  readonly duplicates?: boolean;
  /** False stops a workflow's function from being run again from its start after each step. Default: true. */
  readonly replays?: boolean;
  /** Where the harness's clock starts. With it, `availableAt` goes by that clock too. Default: the real time. */
  readonly startAt?: Date;
}

export interface HarnessControls {
  /** Resolves when every message that is due has been handled, and all that those handlers sent. */
  settled(): Promise<void>;
  /** Moves the harness's clock, settling at each delay, retry and tick on the way. Timeouts keep real time. */
  advance(ms: number): Promise<void>;
  /** The time on the harness's clock, which only `advance` moves. */
  now(): Date;
  /** The data of each message so far, in order. One that was published in a transaction shows after `settled()`. */
  published<Data>(event: Event<unknown, Data>): Data[];
  deadLetters(): GivenUp[];
}

export type Harness<S extends Semantics = Memory["semantics"]> = Transport<S> & HarnessControls;

export type DurableHarness<Tx, Sync extends boolean> = Harness<Durable["semantics"]> &
  Steering &
  Pick<Durable<Tx, Sync>, "transactions">;

/** A transport for unit tests that stands in for `durable`. Give it a store of its own, such as `sqlite(":memory:")`. */
export function harness<Tx, Sync extends boolean>(
  options: HarnessOptions & { readonly store: TransactingStore<Tx, Sync> },
): DurableHarness<Tx, Sync>;
/** A transport for unit tests, with no network and its own clock. It takes the semantics of `like`, which is never started. */
export function harness<S extends Semantics = Memory["semantics"]>(
  options?: HarnessOptions & { readonly like?: Transport<S> },
): Harness<S>;
export function harness(
  options: HarnessOptions & { readonly like?: Transport; readonly store?: TransactingStore<unknown, boolean> } = {},
): Harness<Semantics> {
  checkOptions("harness()", options, {
    like: true,
    store: true,
    duplicates: "boolean",
    replays: "boolean",
    startAt: true,
  });
  const { store, duplicates = true, replays = true, startAt } = options;
  if (startAt !== undefined && !(isDate(startAt) && Number.isFinite(startAt.getTime()))) {
    throw new WirepactError("invalid_config", 'startAt must be a valid Date, such as new Date("2030-01-01T00:00Z").');
  }
  if (options.like?.transactions !== undefined || (store !== undefined && options.like !== undefined)) {
    throw new WirepactError(
      "invalid_config",
      'To stand in for durable(), give only a store: harness({ store: sqlite(":memory:") }).',
    );
  }
  const like = store === undefined ? (options.like ?? memory()) : durable({ store });
  const { semantics, facets, maxMessageBytes, transactions } = like;
  const published: { readonly channel: string; decode(): unknown }[] = [];
  const deadLetters = new HarnessDeadLetters((sent) => exchange.send(sent));
  const seen = new Set<string>();
  const commits = new Set<CommitMarkers>();

  const exchange: Exchange = new Exchange({
    semantics,
    duplicates,
    startAt: startAt?.getTime(),
    store,
    bury: (death) => deadLetters.bury(death),
  });

  const schedules = new HarnessSchedules(() => exchange.time);
  const runs = new RunBook(exchange, deadLetters);

  function send(sent: Sent, { codecs }: Plan): void {
    const { id, channel, body } = sent.message;
    if (sent.purpose === "event") published.push({ channel, decode: () => codecs[0]?.decode(body) });
    const isNew = (): boolean =>
      seen.size < seen.add(JSON.stringify([sent.origin, channel, id, sent.dispatch.to])).size;
    const { take } = sent;
    if (take !== undefined) exchange.send({ ...sent, take: async () => (await take()) && isNew() });
    else if (store === undefined || isNew()) exchange.send(sent);
  }

  async function settled(): Promise<void> {
    for (let isBusy = true; isBusy; ) {
      // A publish that nobody awaited gets its turn first.
      await setImmediate();
      const hasFired = await schedules.fire();
      const found = await Promise.all([...commits].map((app) => app.check()));
      isBusy = (await exchange.idle()) || found.includes(true) || hasFired;
    }
  }

  const bench: Bench = { exchange, store, commits, schedules, runs, replays, send };
  const [hasEvents, hasServices] = [facets.publisher || facets.subscribe, facets.serve || facets.client];
  const direct: Transport = {
    name: `harness(${like.name})`,
    semantics: { ...semantics, nativeRequestReply: false },
    facets: { publisher: hasEvents, subscribe: hasEvents, serve: hasServices, client: hasServices },
    maxMessageBytes,
    gathersBatches: true,
    transactions,
    link: (plan) => new HarnessLink(plan, bench),
  };
  return {
    ...direct,
    semantics,
    check: store && ((plan) => durable({ store }).check?.(plan) ?? []),
    // The runtime emulates calls only where they are not native, so here the harness asks for that itself.
    link: semantics.nativeRequestReply ? (plan) => linkWithCalls(direct, plan) : direct.link,
    ...(store && steeringOf(exchange, deadLetters)),
    settled,
    now: () => new Date(exchange.time),
    async advance(ms: number): Promise<void> {
      await settled();
      for (let leftMs = wholeNumber("advance(ms)", ms, { min: 0, code: "invalid_argument" }); leftMs > 0; ) {
        const stepMs = Math.min(leftMs, exchange.nextDueMs, schedules.nextDueMs);
        leftMs -= stepMs;
        exchange.tick(stepMs);
        runs.forget();
        await settled();
      }
    },
    published: <Data>({ name }: Event<unknown, Data>) =>
      published.filter(({ channel }) => channel === name).map(({ decode }) => decode() as Data),
    deadLetters: () => deadLetters.list(),
  };
}
