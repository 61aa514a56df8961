import { messageOf, WirepactError } from "../../contract/errors.ts";
import type { PublishControl } from "../port/transport.ts";
import { markNonDelivery, markRefusal } from "../port/unsent.ts";
import { reasonOf } from "./errors.ts";

export type Patience = Pick<PublishControl, "signal" | "timeoutMs">;

interface Destination {
  readonly topic: string;
  /** Why it is not taking records at present. */
  readonly failure: unknown;
}

/** One caller's records, until all are confirmed or it fails. */
export interface Publish {
  readonly destination: Destination;
  readonly patience: Patience;
  readonly startedAt: number;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  unconfirmed: number;
  /** Some record has been written to a connection. */
  isSent: boolean;
  hasEnded: boolean;
}

const sweepMs = 25;

/** The publishes in progress. One timer looks after all their timeouts and signals, so a quick one costs neither. */
export class Publishes {
  readonly #pending = new Set<Publish>();
  readonly #onAbandoned: () => void;
  #timer: NodeJS.Timeout | undefined;
  #onIdle: (() => void) | undefined;

  /** `onAbandoned` is told that some publishes have given up, so that their records can be let go. */
  constructor(onAbandoned: () => void) {
    this.#onAbandoned = onAbandoned;
  }

  /** `enqueue` is called at once. */
  begin(
    destination: Destination,
    count: number,
    patience: Patience,
    enqueue: (publish: Publish) => void,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const startedAt = performance.now();
      const publish = {
        destination,
        patience,
        startedAt,
        resolve,
        reject,
        unconfirmed: count,
        isSent: false,
        hasEnded: false,
      };
      this.#pending.add(publish);
      this.#timer ??= setTimeout(() => this.#sweep(), sweepMs);
      enqueue(publish);
    });
  }

  confirmOne(publish: Publish): void {
    if (--publish.unconfirmed > 0) return;
    this.#end(publish);
    publish.resolve();
  }

  fail(publish: Publish, { code, message }: Pick<WirepactError, "code" | "message">, cause?: unknown): void {
    if (publish.hasEnded) return;
    this.#end(publish);
    const error = new WirepactError(code, message, { cause });
    if (code === "timeout" && reasonOf(publish.destination.failure) !== undefined) markRefusal(error);
    publish.reject(publish.isSent ? error : markNonDelivery(error, "unsent"));
  }

  /** For one waiter. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#pending.size === 0) resolve();
      else this.#onIdle = resolve;
    });
  }

  close(): void {
    clearTimeout(this.#timer);
    const message = "The app stopped before Kafka confirmed the message.";
    for (const publish of this.#pending) this.fail(publish, { code: "not_running", message });
  }

  #end(publish: Publish): void {
    publish.hasEnded = true;
    this.#pending.delete(publish);
    if (this.#pending.size === 0) this.#onIdle?.();
  }

  #sweep(): void {
    const now = performance.now();
    const before = this.#pending.size;
    for (const publish of this.#pending) {
      const { patience, startedAt, destination } = publish;
      const waitedMs = now - startedAt;
      if (waitedMs >= patience.timeoutMs) {
        const why = destination.failure === undefined ? "" : ` ${messageOf(destination.failure)}`;
        const what = `Kafka did not confirm a message for "${destination.topic}" within ${patience.timeoutMs} ms`;
        this.fail(publish, { code: "timeout", message: `${what}, the publisher's timeoutMs.${why}` });
      } else if (waitedMs >= sweepMs && patience.signal?.aborted) {
        const message = `A publish to "${destination.topic}" was cancelled before Kafka confirmed it.`;
        this.fail(publish, { code: "cancelled", message }, patience.signal.reason);
      }
    }
    if (this.#pending.size < before) this.#onAbandoned();
    // A sweep of a long queue is followed by a long rest, so that sweeping stays a small share of the time.
    const restMs = Math.max(sweepMs, (performance.now() - now) * 20);
    this.#timer = this.#pending.size === 0 ? undefined : setTimeout(() => this.#sweep(), restMs);
  }
}
