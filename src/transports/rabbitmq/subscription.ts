import type { Cancellation } from "../../flow/cancellation.ts";
import { Fifo } from "../../flow/fifo.ts";
import { TimeSlice } from "../../flow/time-slice.ts";
import { pause } from "../../flow/waiting.ts";
import { Running } from "../kit/running.ts";
import { type Consumer, type Failure, retryDelayMs } from "../port/consumer.ts";
import { Feed } from "./feed.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Surroundings } from "./kept-channel.ts";
import type { Session } from "./session.ts";
import { defaultPrefetch } from "./settings.ts";
import type { Topology } from "./topology.ts";
import type { Delivery } from "./wire.ts";

/** Where an ordered message is in its retries. It outlasts the message's trips back to the head of its queue. */
interface Progress {
  readonly message: Delivery["message"];
  readonly attempt: number;
  readonly dueAt: number;
}

/** Runs one consumer of events or requests, and settles each message by its outcome. */
export class Subscription {
  readonly feed: Feed;
  readonly #consumer: Consumer;
  readonly #forwarder: Forwarder;
  readonly #owner: string;
  readonly #holdMs: number;
  readonly #concurrency: number;
  readonly #waiting = new Fifo<{ readonly delivery: Delivery; readonly session: Session }>();
  readonly #running = new Running();
  /** Failed messages on their way elsewhere. They take no handler's place. */
  readonly #moving = new Running();
  readonly #turn = new TimeSlice(() => this.#dispatch());
  readonly #draining = new AbortController();
  #isDraining = false;
  #progress: Progress | undefined;

  constructor(around: Surroundings, topology: Topology, forwarder: Forwarder, consumer: Consumer, app: string) {
    const { purpose, channel, pool, isOrdered, concurrency = 1 } = consumer;
    this.#consumer = consumer;
    this.#forwarder = forwarder;
    this.#owner = pool ?? app;
    this.#holdMs = around.settings.holdMs;
    this.#concurrency = concurrency;
    const parts = purpose === "request" ? ["service", consumer.group ?? channel] : ["group", this.#owner, channel];
    this.feed = new Feed(around, topology, {
      queue: pool === undefined ? undefined : topology.nameOf(...parts),
      channels: [channel],
      owner: this.#owner,
      isOrdered,
      // With one message at a time, one that goes back to the queue cannot be passed by another on its way here.
      prefetch: isOrdered ? 1 : (around.settings.prefetch ?? Math.min(Math.max(defaultPrefetch, concurrency), 65_535)),
      take: (delivery, session) => {
        this.#waiting.push({ delivery, session });
        this.#dispatch();
      },
    });
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.#isDraining = true;
    this.#draining.abort();
    const handedBack = this.feed.stopIntake(deadline).then(() => {
      if (this.#consumer.isOrdered) return;
      for (let next = this.#waiting.shift(); next !== undefined; next = this.#waiting.shift())
        next.session.requeue(next.delivery.tag);
    });
    await this.#running.drain(deadline);
    await Promise.all([handedBack, this.#moving.drain(deadline)]);
    await this.feed.close(deadline);
  }

  #dispatch(): void {
    while (!this.#isDraining && this.#running.size < this.#concurrency) {
      while (this.#waiting.first?.session.isOver) this.#waiting.shift();
      const next = this.#waiting.first;
      if (next === undefined) return;
      const now = performance.now();
      if (!this.#turn.hasTime()) return;
      this.#waiting.shift();
      const { delivery, session } = next;
      // The broker closes a channel that holds a message past its consumer timeout.
      if (now - delivery.receivedAt > this.#holdMs) session.requeue(delivery.tag);
      else if (this.#consumer.isOrdered) void this.#runInPlace(delivery, session, this.#running.begin());
      else this.#run(delivery, session, this.#running.begin());
    }
  }

  #run(delivery: Delivery, session: Session, cancellation: Cancellation): void {
    const { message, attempt: number } = delivery;
    void this.#consumer.attempt({ message, number, cancellation }).then((outcome) => {
      if (outcome.kind === "handled") session.ack(delivery.tag);
      else if (outcome.kind === "failed") void this.#move(delivery, session, outcome);
      else if (!this.#isDraining) session.requeue(delivery.tag);
      this.#running.end(cancellation);
      this.#dispatch();
    });
  }

  async #move(delivery: Delivery, session: Session, failure: Failure): Promise<void> {
    const { retry, pool } = this.#consumer;
    const cancellation = this.#moving.begin();
    const failed = { delivery, session, signal: cancellation.signal };
    const delayMs = retryDelayMs(failure, delivery.attempt, retry);
    if (delayMs === undefined) await this.#forwarder.bury(failed, this.#owner, failure.reason);
    else await this.#forwarder.retry(failed, delayMs, pool === undefined);
    this.#moving.end(cancellation);
  }

  /** One attempt, after what is left of its backoff. A failed message returns to the head of its queue. */
  async #runInPlace(delivery: Delivery, session: Session, cancellation: Cancellation): Promise<void> {
    const resumed = this.#progress !== undefined && isAgain(delivery, this.#progress) ? this.#progress : undefined;
    const { message, attempt, dueAt } = resumed ?? { ...delivery, dueAt: 0 };
    const waitMs = dueAt - performance.now();
    const leftMs = delivery.receivedAt + this.#holdMs - performance.now();
    if (waitMs > 0) await pause(Math.min(waitMs, leftMs), this.#draining.signal);
    const isDue = (waitMs <= 0 || waitMs <= leftMs) && !this.#isDraining && !session.isOver;
    const outcome = isDue ? await this.#consumer.attempt({ message, number: attempt, cancellation }) : undefined;
    const delayMs = outcome?.kind === "failed" ? retryDelayMs(outcome, attempt, this.#consumer.retry) : undefined;
    if (outcome?.kind === "handled") {
      this.#progress = undefined;
      session.ack(delivery.tag);
    } else if (outcome?.kind === "failed" && delayMs === undefined) {
      this.#progress = undefined;
      void this.#move({ ...delivery, message, attempt }, session, outcome);
    } else {
      if (delayMs !== undefined) this.#progress = { message, attempt: attempt + 1, dueAt: performance.now() + delayMs };
      if (!this.#isDraining) session.requeue(delivery.tag);
    }
    this.#running.end(cancellation);
    this.#dispatch();
  }
}

/** A message from another client may have no id of its own, and is then known by its body. */
function isAgain({ message, isRedelivered, hasOwnId }: Delivery, { message: earlier }: Progress): boolean {
  if (!isRedelivered) return false;
  return hasOwnId ? message.id === earlier.id : (message.body as Buffer).equals(earlier.body as Buffer);
}
