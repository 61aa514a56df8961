import { setImmediate } from "node:timers/promises";
import { WirepactError } from "../../contract/errors.ts";
import { isTurnName } from "../../contract/event.ts";
import { expiredReason, withLastError } from "../../durable/dead-letter.ts";
import { rankOf } from "../../durable/outbox/envelope.ts";
import type { RetryFilter } from "../../durable/ports/groups.ts";
import { inMicrotask } from "../../flow/microtask.ts";
import { type Again, runBatch } from "../../transports/kit/many/run.ts";
import {
  type Attempt,
  attemptsSpent,
  type Consumer,
  type Outcome,
  retryDelayMs,
} from "../../transports/port/consumer.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import { batchOf, isInTheWay } from "./batches.ts";
import { type Delivery, deliveryOf, lineOf, type Sent } from "./delivery.ts";
import { HarnessLimits, type Pass, sort } from "./limits.ts";
import { type Participant, Pools } from "./pools.ts";
import { attemptIn, type TransactingStore } from "./transacting.ts";

export interface Death {
  readonly sent: Sent;
  readonly member: { readonly app: string; readonly consumer: Pick<Consumer, "group" | "pool"> };
  readonly reason: string;
  readonly attempts: number;
  readonly isUnknown: boolean;
}

export interface Rules {
  readonly semantics: Semantics;
  readonly duplicates: boolean;
  readonly startAt: number | undefined;
  readonly store: TransactingStore | undefined;
  bury(death: Death): void;
}

const versionOf = ({ versions }: Consumer): number => versions?.version ?? 1;

/** Delivers messages by a transport's semantics, on a clock that moves only when it is told to. */
export class Exchange {
  readonly #rules: Rules;
  readonly #startAt: number;
  readonly #pools = new Pools();
  readonly #deliveries = new Set<Delivery>();
  #delayed: { readonly sent: Sent; readonly dueAt: number; readonly expiresAt: number }[] = [];
  readonly #limits = new HarnessLimits();
  readonly #paused = new Set<string | undefined>();
  #now = 0;
  #round: Promise<void> | undefined;
  #releasing: Promise<void> | undefined;
  readonly #attempts = new Set<Promise<void>>();

  constructor(rules: Rules) {
    this.#rules = rules;
    this.#startAt = rules.startAt ?? Date.now();
  }

  /** The clock, as milliseconds since 1970. */
  get time(): number {
    return this.#startAt + this.#now;
  }

  /** When something that is waiting next comes due. */
  get nextDueMs(): number {
    let next = this.#limits.nextFreeAt(this.#now);
    for (const { dueAt } of [...this.#delayed, ...this.#deliveries])
      if (dueAt > this.#now) next = Math.min(next, dueAt);
    for (const { startsAt = 0 } of this.#deliveries) if (startsAt > this.#now) next = Math.min(next, startsAt);
    return next - this.#now;
  }

  /** Returns what makes the member leave. */
  join(member: Participant): () => void {
    const pool = this.#pools.join(member);
    this.#wake();
    return () => {
      if (this.#pools.leave(member, pool, this.#rules.semantics.durability === "durable")) return;
      for (const delivery of this.#deliveries) if (delivery.pool === pool) this.#deliveries.delete(delivery);
    };
  }

  send(sent: Sent): void {
    const { message, purpose, dispatch } = sent;
    if (purpose !== "event" && !this.#pools.of(message.channel).length) {
      throw new WirepactError(
        "unavailable",
        `Nobody is listening on "${message.channel}". Start its server on this harness.`,
      );
    }
    // A test that sets no clock takes its dates from the real one.
    const today = this.#rules.startAt === undefined ? Date.now() : this.time;
    const delayMs = dispatch.availableAt === undefined ? (dispatch.delayMs ?? 0) : dispatch.availableAt - today;
    const expiresAt = this.#now + (dispatch.ttlMs ?? Number.POSITIVE_INFINITY);
    if (delayMs > 0) this.#delayed.push({ sent, dueAt: this.#now + delayMs, expiresAt });
    else this.#release(sent, expiresAt);
  }

  hasGroup(group: string): boolean {
    return this.#paused.has(group) || this.#pools.hasGroup(group);
  }

  setPaused(group: string, isPaused: boolean): void {
    this.#paused[isPaused ? "add" : "delete"](group);
    this.#wake();
  }

  /** Returns how many retries it has made due. */
  retryNow(filter: RetryFilter): number {
    const waiting = [...this.#deliveries].filter(({ sent: { message }, pool: { group }, dueAt }) => {
      const facts = { group, event: message.channel, key: message.key, messageId: message.id };
      const names = Object.keys(facts) as (keyof RetryFilter)[];
      return dueAt > this.#now && names.every((name) => (filter[name] ?? facts[name]) === facts[name]);
    });
    for (const delivery of waiting) delivery.dueAt = this.#now;
    this.#wake();
    return waiting.length;
  }

  /** Whether a workflow's pool is handling a start or an event, or is about to. */
  isFeeding(name: string): boolean {
    const running = [...this.#deliveries].filter(({ isRunning }) => isRunning);
    const next = this.#startable().filter(({ pool, awaitsVersion = 1 }) =>
      pool.members.some(({ consumer }) => versionOf(consumer) >= awaitsVersion),
    );
    const feeds = ({ pool, sent }: Delivery): boolean => pool.name === name && !isTurnName(sent.message.channel);
    return this.#releasing !== undefined || [...running, ...next].some(feeds);
  }

  /** It must not pass `nextDueMs`, or what comes due would run late. */
  tick(ms: number): void {
    this.#now += ms;
    const due = this.#delayed.filter(({ dueAt }) => dueAt <= this.#now);
    this.#delayed = this.#delayed.filter(({ dueAt }) => dueAt > this.#now);
    for (const { sent, expiresAt } of due) this.#release(sent, expiresAt);
    this.#wake();
  }

  /** Resolves to whether it had to wait for anything. */
  async idle(): Promise<boolean> {
    let hasWaited = false;
    for (; this.#round !== undefined || this.#attempts.size > 0; hasWaited = true) {
      await Promise.all([this.#round, ...this.#attempts]);
    }
    return hasWaited;
  }

  /** Whatever comes due behind a message in a slot waits for the store's answer too, and so keeps its order. */
  #release(sent: Sent, expiresAt: number): void {
    if (sent.take === undefined && this.#releasing === undefined) {
      this.#fanOut(sent, expiresAt);
      return;
    }
    const release = async (): Promise<void> => {
      if (sent.take === undefined || (await sent.take())) this.#fanOut(sent, expiresAt);
    };
    const releasing = (this.#releasing ?? Promise.resolve()).then(release, release).finally(() => {
      this.#attempts.delete(releasing);
      if (this.#releasing === releasing) this.#releasing = undefined;
    });
    this.#releasing = releasing;
    this.#attempts.add(releasing);
  }

  #fanOut(sent: Sent, expiresAt: number): void {
    const { semantics, store } = this.#rules;
    const pools = this.#pools.of(sent.message.channel, sent.dispatch.to);
    if (pools.length === 0) sent.onUnrouted?.();
    for (const pool of pools) {
      if (sent.pool !== undefined && sent.pool !== pool.name) continue;
      this.#deliveries.add(deliveryOf(sent, pool, lineOf(sent, pool, semantics, store !== undefined), expiresAt));
    }
    this.#wake();
  }

  #wake(): void {
    this.#round ??= setImmediate().then(async () => {
      // A handler must find every slot free whose message is due.
      while (this.#releasing !== undefined) await this.#releasing;
      for (const delivery of this.#deliveries) {
        const limits = delivery.pool.members.find(({ consumer }) => consumer.limits)?.consumer.limits;
        if (limits === undefined || delivery.sorted?.limits.signature === limits.signature) continue;
        delivery.sorted = await sort(limits, delivery.sent.message);
      }
      this.#round = undefined;
      const heads = this.#startable();
      for (const delivery of heads) if (!delivery.isRunning) this.#start(delivery, heads);
    });
  }

  #startable(): Delivery[] {
    const lines = new Set<Delivery["line"]>();
    const heads = [...this.#deliveries].filter(
      ({ line }) => line === undefined || (!lines.has(line) && lines.add(line)),
    );
    const rank = ({ sent }: Delivery): number => rankOf(sent.dispatch.priority);
    return heads
      .filter(({ isRunning, dueAt, pool }) => !isRunning && dueAt <= this.#now && !this.#paused.has(pool.group))
      .sort((first, second) => rank(first) - rank(second));
  }

  #start(delivery: Delivery, heads: readonly Delivery[]): void {
    const { members } = delivery.pool;
    const member = members.find(
      ({ running, consumer }) =>
        running.size < (consumer.concurrency ?? 1) &&
        (versionOf(consumer) >= (delivery.awaitsVersion ?? 1) || delivery.expiresAt <= this.#now),
    );
    if (member === undefined) return;
    members.push(...members.splice(members.indexOf(member), 1));
    if (delivery.expiresAt <= this.#now && !delivery.isDuplicate) {
      this.#bury(delivery, member, withLastError(expiredReason, delivery));
      return;
    }
    const { consumer, running } = member;
    const passes = new Map<Delivery, Pass | undefined>();
    for (const own of consumer.batching ? this.#gather(delivery, heads, consumer) : [delivery]) {
      const pass = consumer.limits && own.sorted && this.#limits.admit(consumer, own.sorted, this.#now);
      if (consumer.limits === undefined || pass !== undefined) passes.set(own, pass);
    }
    if (passes.size === 0) return;
    const cancellation = running.begin();
    const { store } = this.#rules;
    // A unit test does not wait out a handler that is past its timeout.
    const onTimeout = (): void => inMicrotask(() => cancellation.cancel(undefined));
    const parts = Array.from(passes, ([{ sent, attempts, line }, pass]) => ({
      line,
      attempt: {
        message: sent.message,
        claim: sent,
        number: attempts + 1,
        cancellation,
        onTimeout,
        onStart: pass?.onStart,
      },
    }));
    const run = (given: Attempt): Promise<Outcome> =>
      store && consumer.isTransactional ? attemptIn(store, consumer, given) : consumer.attempt(given);
    for (const own of passes.keys()) own.isRunning = true;
    const ending = consumer.batching
      ? runBatch(consumer, parts, cancellation, (given) => run({ ...given, onTimeout }))
      : Promise.all(parts.map((part) => run(part.attempt)));
    const attempt = ending.then((fates) => {
      running.end(cancellation);
      this.#attempts.delete(attempt);
      for (const [index, [own, pass]] of [...passes].entries()) {
        const fate = fates[index] as Outcome | Again;
        own.isRunning = false;
        pass?.end();
        if (fate.kind === "again") {
          own.cap = fate.cap ?? own.cap;
          own.isUnknown ||= fate.isUncertain === true;
          continue;
        }
        own.cap = undefined;
        this.#settle(own, member, fate);
      }
      this.#wake();
    });
    this.#attempts.add(attempt);
  }

  /** The batch that starts with a head, or nothing while it waits to fill. */
  #gather(first: Delivery, heads: readonly Delivery[], consumer: Consumer): readonly Delivery[] {
    const version = versionOf(consumer);
    const isFit = ({ pool, isRunning, expiresAt, isDuplicate, awaitsVersion = 1 }: Delivery): boolean =>
      pool === first.pool && !isRunning && (expiresAt > this.#now || isDuplicate) && awaitsVersion <= version;
    const batch = batchOf(heads.slice(heads.indexOf(first)).filter(isFit), this.#deliveries, consumer, this.#now);
    for (const own of batch.items) own.startsAt ??= this.#now + (consumer.batching?.waitMs ?? 0);
    const isEarly = batch.wantsMore && batch.items.every(({ startsAt = 0 }) => startsAt > this.#now);
    return isEarly && !isInTheWay(batch.items, this.#deliveries, consumer) ? [] : batch.items;
  }

  #settle(delivery: Delivery, member: Participant, outcome: Outcome): void {
    const { consumer } = member;
    const redelivers = this.#rules.semantics.delivery === "at-least-once";
    if (outcome.kind === "interrupted") delivery.isUnknown ||= !consumer.isTransactional;
    if (outcome.kind === "failed") {
      delivery.isUnknown ||= outcome.isUncertain;
      delivery.lastError = outcome.reason;
      const delayMs = retryDelayMs(outcome, delivery.attempts + 1, consumer.retry);
      delivery.attempts = attemptsSpent(outcome, delivery.attempts + 1);
      if (delayMs === undefined) this.#bury(delivery, member, outcome.reason);
      else if (outcome.awaitsVersion !== undefined) delivery.awaitsVersion = outcome.awaitsVersion;
      else delivery.dueAt = Math.min(this.#now + delayMs, delivery.expiresAt);
    } else if (outcome.kind === "handled") {
      // As after a crash between a handler and its ack, which a transactional handler does not have.
      const repeats = redelivers && this.#rules.duplicates && !consumer.isTransactional && consumer.purpose !== "reply";
      // A workflow's turn is repeated step by step, in `runs/keeper.ts`.
      if (!repeats || delivery.isDuplicate || isTurnName(consumer.channel)) this.#deliveries.delete(delivery);
      delivery.isDuplicate = true;
    } else if (!redelivers) this.#deliveries.delete(delivery);
  }

  #bury(delivery: Delivery, member: Participant, reason: string): void {
    const { sent, attempts, isUnknown } = delivery;
    this.#deliveries.delete(delivery);
    this.#rules.bury({ sent, member, reason, attempts, isUnknown });
    this.#wake();
  }
}
