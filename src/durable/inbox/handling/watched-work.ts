import { hasCode } from "../../../contract/errors.ts";
import { isSetback, type Setbacks } from "./setbacks.ts";

/** The store's own errors that say that the work spoilt its transaction. */
const worksFaults = ["commit_failed", "async_callback", "transaction_ended"] as const;

/** The user's work in a transaction, which notes whether it threw, since the store's own failures come out the same way. */
export class WatchedWork<Args extends unknown[]> {
  #hasThrown = false;
  readonly #work: (...args: Args) => unknown;
  readonly #isSync: boolean;

  constructor(work: (...args: Args) => unknown, isSync: boolean) {
    this.#work = work;
    this.#isSync = isSync;
  }

  readonly run = (...args: Args): unknown => {
    try {
      const result = this.#work(...args);
      return this.#isSync ? result : Promise.resolve(result).catch(this.#blame);
    } catch (error) {
      return this.#blame(error);
    }
  };

  /**
   * Judges what the transaction of a row failed with. It throws a failure that spends an attempt. Otherwise it gives the
   * rest after a setback, or `undefined` if the store itself has failed.
   */
  excuse(error: unknown, setbacks: Setbacks, seq: number): number | undefined {
    if (isSetback(error)) {
      const restMs = setbacks.excuse(seq, error);
      if (restMs === undefined) throw error.cause;
      return restMs;
    }
    if (this.#hasThrown || worksFaults.some((code) => hasCode(error, code))) throw error;
    return undefined;
  }

  readonly #blame = (error: unknown): never => {
    this.#hasThrown = true;
    throw error;
  };
}
