import type { Body } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { isThenable } from "../../flow/maybe.ts";
import type { ItemSource } from "../../transports/port/calls.ts";

/** Sends the request. `read` takes its source, and settles when that ends; middleware wraps it, and may repeat it. */
export type Start = (cancellation: Cancellation, read: (source: ItemSource) => Promise<void>) => Started;

export interface Started {
  /** How the stream ended, as the middleware tells it. */
  readonly outcome: Promise<unknown>;
  onOpen(): void;
}

type Step = IteratorResult<unknown, undefined>;

interface Reading {
  readonly source: ItemSource;
  readonly end: () => void;
  readonly fail: (error: unknown) => void;
}

const done: Step = { done: true, value: undefined };
const left = new WirepactError("cancelled", "The reader has left the stream.");

/** A client's iterator. However it ends, it cancels the request, which frees both sides. */
export class StreamReader implements AsyncIterableIterator<unknown> {
  readonly #decode: (item: Body) => unknown;
  readonly #start: Start;
  readonly #cancellation = new Cancellation();
  #started: Started | undefined;
  #reading: Reading | undefined;
  #items: readonly Body[] = [];
  #index = 0;
  #pending: Promise<Step> | undefined;
  /** Ends the wait in progress. */
  #interrupt: (() => void) | undefined;
  #isSettled = false;
  /** The middleware has been given the cancellation's reason, so the outcome is its to tell. */
  #isCancellationTold = false;
  #isOver = false;

  constructor(decode: (item: Body) => unknown, start: Start) {
    this.#decode = decode;
    this.#start = start;
    // Middleware hears of the end at once, since the reader may never ask again.
    this.#cancellation.onCancel((reason) => {
      this.#isCancellationTold = this.#reading !== undefined;
      if (reason === left) this.#reading?.end();
      else this.#reading?.fail(reason);
      this.#interrupt?.();
    });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Step> {
    if (this.#pending !== undefined) return this.#pending.then(this.#next, this.#next);
    const step = this.#take();
    if (step !== undefined) return Promise.resolve(step);
    if (this.#isOver) return Promise.resolve(done);
    this.#pending = this.#refill().finally(() => {
      this.#pending = undefined;
    });
    return this.#pending;
  }

  async return(): Promise<Step> {
    this.#leave();
    return done;
  }

  readonly #next = (): Promise<Step> => this.next();

  #leave(): void {
    this.#isOver = true;
    this.#cancellation.cancel(left);
  }

  #take(): Step | PromiseLike<Step> | undefined {
    if (this.#index >= this.#items.length || this.#cancellation.isCancelled) return undefined;
    try {
      const value = this.#decode(this.#items[this.#index++] as Body);
      if (!isThenable(value)) return { done: false, value };
      return value.then(
        (parsed): Step => ({ done: false, value: parsed }),
        (error: unknown) => {
          this.#isOver = true;
          this.#cancellation.cancel(error);
          throw error;
        },
      );
    } catch (error) {
      this.#cancellation.cancel(error);
      return undefined;
    }
  }

  async #refill(): Promise<Step> {
    const cancellation = this.#cancellation;
    try {
      this.#started ??= this.#begin();
      while (!cancellation.isCancelled && !this.#isSettled) {
        this.#items = await this.#read(this.#started);
        this.#index = 0;
        const step = this.#take();
        if (step !== undefined) return step;
      }
      if (this.#isOver) return done;
      if (cancellation.isCancelled && !this.#isCancellationTold) throw cancellation.reason;
      await this.#started.outcome;
    } catch (error) {
      this.#leave();
      throw error;
    }
    this.#leave();
    return done;
  }

  /** Waits for items. It gives none when something else has happened, such as the source's end. */
  #read({ onOpen }: Started): Promise<readonly Body[]> {
    return new Promise((resolve) => {
      const reading = this.#reading;
      this.#interrupt = () => resolve([]);
      const finish = (tell: () => void): void => {
        if (this.#reading === reading) this.#reading = undefined;
        tell();
        resolve([]);
      };
      reading?.source.read().then(
        (items) => {
          onOpen();
          if (items === undefined) finish(reading.end);
          else resolve(items);
        },
        (error: unknown) => finish(() => reading.fail(error)),
      );
    });
  }

  #begin(): Started {
    const started = this.#start(
      this.#cancellation,
      (source) =>
        new Promise((end, fail) => {
          this.#reading = { source, end, fail };
          this.#interrupt?.();
        }),
    );
    const settle = (): void => {
      this.#isSettled = true;
      this.#interrupt?.();
    };
    started.outcome.then(settle, settle);
    return started;
  }
}
