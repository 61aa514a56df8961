/** The user's work in a transaction, which notes whether it threw, since the store's own failures come out the same way. */
export class WatchedWork<Args extends unknown[]> {
  hasThrown = false;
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

  readonly #blame = (error: unknown): never => {
    this.hasThrown = true;
    throw error;
  };
}
