import { WirepactError } from "../../contract/errors.ts";
import { markNonDelivery } from "../port/unsent.ts";
import type { Parcel } from "./wire.ts";

export interface Patience {
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number;
}

/** `timeoutMs` is absent when it was the signal that ended the wait. */
type GiveUp = (publication: Publication, timeoutMs: number | undefined, cause?: unknown) => void;

/** One publish of one or more messages, from the call until the last confirm. */
export class Publication {
  readonly exchange: string;
  readonly key: string;
  readonly ended: Promise<void>;
  readonly #parcels: readonly Parcel[];
  #written = 0;
  #confirmed = 0;
  #returned = 0;
  #end: ((error?: WirepactError) => void) | undefined;

  constructor(exchange: string, key: string, parcels: readonly Parcel[], patience: Patience, giveUp: GiveUp) {
    this.exchange = exchange;
    this.key = key;
    this.#parcels = parcels;
    const { signal, timeoutMs } = patience;
    const abort = (): void => giveUp(this, undefined, signal?.reason);
    this.ended = new Promise((resolve, reject) => {
      const timer = setTimeout(giveUp, timeoutMs, this, timeoutMs);
      this.#end = (error) => {
        this.#end = undefined;
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
        if (error === undefined) resolve();
        else reject(error);
      };
    });
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  }

  get hasMore(): boolean {
    return this.#end !== undefined && this.#written < this.#parcels.length;
  }

  get next(): Parcel {
    return this.#parcels[this.#written] as Parcel;
  }

  get isUnsent(): boolean {
    return this.#written === 0;
  }

  written(): void {
    this.#written++;
  }

  /** The broker confirms a message that it has returned, too. */
  confirmed(wasReturned: boolean): void {
    if (wasReturned) this.#returned++;
    if (++this.#confirmed < this.#parcels.length) return;
    this.#end?.(this.#returned === 0 ? undefined : this.#unroutable());
  }

  fail(error: WirepactError): void {
    this.#end?.(this.isUnsent ? markNonDelivery(error, "unsent") : error);
  }

  #unroutable(): WirepactError {
    const isAll = this.#returned === this.#confirmed;
    const which = isAll ? "what was sent" : `${this.#returned} of ${this.#confirmed} messages`;
    const error = new WirepactError(
      "unavailable",
      `Nobody is listening on "${this.key}", so RabbitMQ returned ${which}. Start its subscriber or server first.`,
    );
    return isAll ? markNonDelivery(error, "unroutable") : error;
  }
}
