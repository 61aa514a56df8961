import type { Cancellation } from "../../../flow/cancellation.ts";
import { Fifo } from "../../../flow/fifo.ts";
import { pause } from "../../../flow/waiting.ts";
import { HandlerPool, type Job } from "../../kit/handler-pool.ts";
import { attemptsSpent, type Consumer, type Outcome, retryDelayMs } from "../../port/consumer.ts";
import type { Surroundings } from "../kept-channel.ts";
import { defaultPrefetch } from "../settings.ts";
import type { Delivery } from "../wire.ts";
import { Feed } from "./feed.ts";
import type { Forwarder } from "./forwarder.ts";
import { OrderedBatches } from "./ordered-batches.ts";

/** Runs one consumer of events or requests, and settles each message by its outcome. */
export class Subscription {
  readonly feed: Feed;
  readonly #around: Surroundings;
  readonly #forwarder: Forwarder;
  readonly #consumer: Consumer;
  readonly #owner: string;
  readonly #pool: HandlerPool;
  readonly #waiting = new Fifo<Delivery>();
  readonly #line: OrderedBatches | undefined;
  readonly #draining = new AbortController();
  /** An ordered message's next attempt. It outlasts the message's trips back to the head of its queue. */
  #next: { readonly delivery: Delivery; readonly dueAt: number } | undefined;

  constructor(around: Surroundings, forwarder: Forwarder, consumer: Consumer) {
    const { purpose, channel, pool, isOrdered, concurrency = 1 } = consumer;
    const { settings, topology, plan } = around;
    const owner = pool ?? plan.app;
    this.#around = around;
    this.#forwarder = forwarder;
    this.#consumer = consumer;
    this.#owner = owner;
    this.#line = isOrdered && consumer.batching !== undefined ? new OrderedBatches() : undefined;
    this.#pool = new HandlerPool(concurrency, () => this.#nextJob());
    const parts = purpose === "request" ? ["service", consumer.group ?? channel] : ["group", owner, channel];
    const queue = pool && topology.nameOf(...parts);
    // With one message at a time, one that goes back to the queue cannot be passed by another on its way here.
    const isSingle = isOrdered && this.#line === undefined;
    const prefetch = isSingle ? 1 : (settings.prefetch ?? Math.min(Math.max(defaultPrefetch, concurrency), 65_535));
    const take = (delivery: Delivery): void => {
      this.#waiting.push(delivery);
      this.#pool.fill();
    };
    const onConsuming = (): void => forwarder.keepQueues(owner, purpose === "event" && !isOrdered ? queue : undefined);
    this.feed = new Feed(around, { queue, channels: [channel], owner, isOrdered, prefetch, take, onConsuming });
  }

  /**
   * Messages that wait go back when the channel closes. A nack for each would fill a quorum queue's window of commands,
   * and the broker drops the acks that still wait behind it at the close.
   */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#draining.abort();
    await Promise.all([this.feed.stopIntake(deadline), this.#pool.drain(deadline)]);
    await this.#forwarder.moving.drain(deadline);
    await this.feed.close(deadline);
  }

  #nextJob(): Job | undefined {
    while (!this.#draining.signal.aborted && this.#line?.isBlocked !== true) {
      const delivery = this.#line?.take() ?? this.#waiting.shift();
      if (delivery === undefined) return undefined;
      // The broker closes a channel that holds a message past its consumer timeout.
      if (performance.now() - delivery.receivedAt > this.#around.settings.holdMs) this.#giveBack(delivery);
      else if (!delivery.session.isOver) return (cancellation) => this.#run(delivery, cancellation);
    }
    return undefined;
  }

  async #run(given: Delivery, cancellation: Cancellation): Promise<void> {
    const { retry, pool, isOrdered } = this.#consumer;
    const line = this.#line;
    const next = this.#next !== undefined && isAgain(given, this.#next.delivery) ? this.#next : undefined;
    let delivery = next ? { ...given, message: next.delivery.message, attempt: next.delivery.attempt } : given;
    let dueAt = next?.dueAt;
    if (line !== undefined && next !== undefined) line.isBlocked = true;
    let outcome: Outcome | undefined;
    do {
      if (dueAt !== undefined && !(await this.#waitUntil(dueAt, delivery))) break;
      outcome = await this.#attempt(delivery, cancellation);
      if (outcome.kind === "interrupted" && outcome.isHeld) return line?.hold(delivery);
      if (dueAt !== undefined || line === undefined) this.#next = undefined;
      if (outcome.kind !== "failed") break;
      const delayMs = retryDelayMs(outcome, delivery.attempt, retry);
      if (delayMs === undefined) break;
      delivery = { ...delivery, attempt: attemptsSpent(outcome, delivery.attempt) + 1 };
      if (!isOrdered) return this.#forwarder.retry(delivery, delayMs, pool === undefined);
      dueAt = performance.now() + delayMs;
      this.#next = { delivery, dueAt };
      outcome = undefined;
    } while (line !== undefined);
    if (outcome?.kind === "handled") delivery.session.ack(delivery.raw);
    else if (outcome?.kind === "failed") {
      const buried = this.#forwarder.bury(delivery, this.#owner, outcome.reason);
      // Until its dead letter is confirmed it may come again, so an ordered batch's later messages must not pass it.
      if (line !== undefined) await buried;
    } else if (!this.#draining.signal.aborted) this.#giveBack(delivery);
    if (line !== undefined && (dueAt !== undefined || outcome?.kind !== "handled")) line.isBlocked = false;
  }

  /** Ordered batches all go back together, by the closing of their channel, so that they keep their order. */
  #giveBack({ session, raw }: Delivery): void {
    if (this.#line === undefined) session.requeue(raw);
    else if (!session.isOver) this.feed.replace();
  }

  /** Waits out an ordered message's backoff, as far as it may be held. Resolves to whether to run it now. */
  async #waitUntil(dueAt: number, { receivedAt, session }: Delivery): Promise<boolean> {
    const until = Math.min(dueAt, receivedAt + this.#around.settings.holdMs);
    await pause(Math.max(0, until - performance.now()), this.#draining.signal);
    return until === dueAt && !this.#draining.signal.aborted && !session.isOver;
  }

  /** The wait for a handler that has timed out is cut short before the broker's consumer timeout. */
  async #attempt({ message, attempt: number, receivedAt }: Delivery, cancellation: Cancellation): Promise<Outcome> {
    let timer: NodeJS.Timeout | undefined;
    const onTimeout = (): void => {
      const leftMs = receivedAt + 0.9 * this.#around.settings.consumerTimeoutMs - performance.now();
      timer = setTimeout(() => cancellation.cancel("RabbitMQ's consumer timeout is near."), Math.max(0, leftMs));
    };
    const startBy = receivedAt + this.#around.settings.holdMs;
    const outcome = await this.#consumer.attempt({
      message,
      number,
      cancellation,
      onTimeout,
      startBy,
      line: this.#line,
    });
    clearTimeout(timer);
    return outcome;
  }
}

/** A message from another client may have no id of its own, and is then known by its body. */
function isAgain({ message, raw, hasOwnId }: Delivery, earlier: Delivery): boolean {
  if (!raw.fields.redelivered) return false;
  return hasOwnId ? message.id === earlier.message.id : raw.content.equals(earlier.raw.content);
}
