import { type Backoff, backoffMs } from "../../flow/backoff.ts";
import { Loop } from "../../flow/loop.ts";
import { Pace } from "../../flow/pace.ts";
import { performance as realTime } from "../../flow/real-time.ts";
import { finishesBefore, pause } from "../../flow/waiting.ts";
import { deadLetterOf, expiredReason, storable, withLastError } from "../dead-letter.ts";
import type { Lease } from "../lease.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import type { CarrierLink } from "../ports/carrier.ts";
import { maxBatch, type Receipt } from "../ports/remote.ts";
import type { Delivery, NewDeadLetter } from "../ports/rows.ts";
import { isTargeted } from "../ports/target.ts";
import type { Settings } from "../settings.ts";
import { sweep } from "../upkeep.ts";

const resendBackoff: Backoff = { initialDelayMs: 50, maxDelayMs: 1000 };
/** How often a replica asks for a lane that another one owns. */
const standbyMs = 500;

/**
 * Sends one destination's deliveries. One batch is in flight, and a batch that fails is sent again from the head, so
 * the destination sees each key in order. While sends fail, a single message probes.
 */
export class Courier {
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #remote: CarrierLink;
  readonly #destination: string;
  readonly #loop: Loop;
  readonly #finishing = new AbortController();
  readonly #pace = new Pace();
  #finished: (() => void) | undefined;
  #owner: string | undefined;
  #acked: number[] = [];
  #failures = 0;
  #sweptAt = 0;
  #sending: Promise<unknown> | undefined;

  constructor(pipeline: Pipeline, lease: Lease, remote: CarrierLink, destination: string) {
    this.#pipeline = pipeline;
    this.#lease = lease;
    this.#remote = remote;
    this.#destination = destination;
    this.#loop = new Loop({ step: (stopping) => this.#step(stopping), outage: pipeline.outage });
  }

  wake(): void {
    this.#loop.wake();
  }

  /** Resolves when the batch that is on its way, if any, has been answered or given up. */
  async sent(): Promise<void> {
    await this.#sending;
  }

  /** Sends what is waiting, for as long as the destination takes it and the deadline allows, and then stops. */
  async finish(deadline: AbortSignal): Promise<void> {
    const finished = new Promise<void>((resolve) => {
      this.#finished = resolve;
    });
    this.#finishing.abort();
    this.wake();
    await finishesBefore(finished, deadline);
    await this.#loop.stop();
    if (this.#owner !== undefined && this.#acked.length > 0) {
      await this.#pipeline.store.deliveries.next(this.#destination, this.#owner, this.#acked, 0);
    }
  }

  async #step(stopping: AbortSignal): Promise<number> {
    const finished = this.#finished;
    const batch = await this.#nextBatch();
    if (batch === undefined || batch.length === 0) {
      finished?.();
      if (batch !== undefined || finished !== undefined) return idleMs;
      await pause(standbyMs, this.#finishing.signal);
      return 0;
    }
    if (await this.#buryOverdue(batch)) return 0;
    const startedAt = realTime.now();
    const sending = this.#remote.send(this.#destination, batch, stopping);
    this.#sending = sending;
    const result = await sending;
    if (result.kind === "answered") {
      this.#failures = 0;
      await this.#settle(batch, result.receipt);
      if (batch.length > 1 && !isFull(batch)) this.#pace.note(startedAt);
      await this.#pace.rest(this.#finishing.signal);
      return 0;
    }
    await this.#recordFailure(batch, result.reason, result.kind === "unknown");
    finished?.();
    await pause(backoffMs(resendBackoff, ++this.#failures), finished === undefined ? this.#finishing.signal : stopping);
    return 0;
  }

  /** Resolves to `undefined` while another replica owns the lane. */
  async #nextBatch(): Promise<readonly Delivery[] | undefined> {
    const { deliveries } = this.#pipeline.store;
    const { owner } = this.#lease;
    if (this.#owner !== owner && !(await deliveries.acquire(this.#destination, owner))) return undefined;
    const batch = await deliveries.next(this.#destination, owner, this.#acked, this.#failures > 0 ? 1 : maxBatch.count);
    this.#acked = [];
    this.#owner = batch === undefined ? undefined : owner;
    // A receiver may be too old for a targeted message, which must not hold up those ahead of it.
    const firstTargeted = batch?.findIndex(isTargeted) ?? -1;
    return firstTargeted > 0 ? batch?.slice(0, firstTargeted) : batch;
  }

  /** Only the lane's owner expires deliveries, and only between sends, so none is buried while it is in flight. */
  async #buryOverdue(batch: readonly Delivery[]): Promise<boolean> {
    const letters: NewDeadLetter[] = [];
    for (const delivery of batch) {
      const reason = whyOverdue(delivery, this.#pipeline.settings);
      if (reason !== undefined) letters.push(letterOf(this.#pipeline, this.#destination, delivery, reason));
    }
    await this.#bury(letters);
    return letters.length > 0;
  }

  async #settle(batch: readonly Delivery[], receipt: Receipt): Promise<void> {
    const destination = this.#destination;
    const letters: NewDeadLetter[] = [];
    batch.forEach((delivery, index) => {
      const rejection = receipt[index];
      if (rejection === undefined) this.#acked.push(delivery.seq);
      else {
        const answered = { ...delivery, attempts: delivery.attempts + 1, unknownForMs: undefined };
        letters.push(letterOf(this.#pipeline, destination, answered, `"${destination}" rejected it. ${rejection}`));
      }
    });
    await this.#bury(letters);
  }

  async #recordFailure(batch: readonly Delivery[], reason: string, isUnknown: boolean): Promise<void> {
    const destination = this.#destination;
    const seqs = batch.map((delivery) => delivery.seq);
    await this.#pipeline.store.deliveries.recordFailure(destination, seqs, storable(reason), isUnknown);
    if (performance.now() - this.#sweptAt < idleMs) return;
    const mayBeMore = await sweep(this.#pipeline, { kind: "destination", destination, onlyExpired: true });
    if (mayBeMore) this.#failures = 1;
    else this.#sweptAt = performance.now();
  }

  async #bury(letters: readonly NewDeadLetter[]): Promise<void> {
    if (letters.length === 0) return;
    await this.#pipeline.store.deadLetters.bury(letters);
    const fields = { destination: this.#destination, count: letters.length, reason: letters[0]?.reason };
    this.#pipeline.logger.error(fields, "Deliveries became dead letters.");
  }
}

/** The dead letter of a delivery to a lane. */
export function letterOf({ app }: Pipeline, lane: string, delivery: Delivery, reason: string): NewDeadLetter {
  const isUnknown = delivery.unknownForMs !== undefined;
  return deadLetterOf(app, delivery, { stage: "delivery", lane, reason, attempts: delivery.attempts, isUnknown });
}

/** Why a delivery must not be sent any more, if so. */
export function whyOverdue(delivery: Delivery, { dedupWindowMs }: Settings): string | undefined {
  const { ttlMs = 1, unknownForMs = 0 } = delivery;
  if (ttlMs <= 0) return withLastError(expiredReason, delivery);
  if (unknownForMs <= dedupWindowMs) return undefined;
  return "Its outcome has been unknown for longer than dedupWindowMs, so a resend could be handled twice.";
}

function isFull(batch: readonly Delivery[]): boolean {
  return (
    batch.length >= maxBatch.count || batch.reduce((sum, { envelope }) => sum + envelope.length, 0) >= maxBatch.bytes
  );
}
