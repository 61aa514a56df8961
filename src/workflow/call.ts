import type { Isolation, RetryPolicy } from "../transports/port/consumer.ts";
import type { StepKind, StepRecord } from "../transports/port/runs.ts";

/** What a step or a transaction runs. */
export interface Work {
  readonly run: (...values: unknown[]) => unknown;
  readonly retry: RetryPolicy;
  readonly timeoutMs: number;
  readonly isolation: Isolation | undefined;
}

/** A call of one of the run's methods, with its arguments checked. */
export interface Request {
  readonly name: string;
  readonly kind: StepKind;
  readonly work?: Work;
  readonly events?: readonly string[];
  /** A sleep's length, or a wait's timeout. */
  readonly waitMs?: number | undefined;
}

/** The promise that the function is given. Being no native one, it can tell whether anything waits for it. */
export class StepPromise implements Promise<unknown> {
  readonly [Symbol.toStringTag] = "Promise";
  readonly #promise: Promise<unknown>;
  isAwaited = false;
  resolve!: (value: unknown) => void;
  #reject!: (error: unknown) => void;

  constructor() {
    this.#promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.#reject = reject;
    });
  }

  /** One that nothing awaits is no unhandled rejection. */
  reject(error: unknown): void {
    this.#promise.catch(() => {});
    this.#reject(error);
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  then<Value = unknown, Other = never>(
    onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Other | PromiseLike<Other>) | null,
  ): Promise<Value | Other> {
    this.isAwaited = true;
    return this.#promise.then(onValue, onError);
  }

  catch(onError?: ((error: unknown) => unknown) | null): Promise<unknown> {
    return this.then(undefined, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<unknown> {
    return this.then().finally(onEnd);
  }
}

/** A request in one turn. */
export interface Call extends Request {
  readonly promise: StepPromise;
  /** The function had been thrown an error when it asked. */
  readonly isAfterError: boolean;
  record: StepRecord;
}
