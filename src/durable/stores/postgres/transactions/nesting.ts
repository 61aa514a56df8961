import { WirepactError } from "../../../../contract/errors.ts";

/** Refuses the standalone transaction that would deadlock a pool: one for which every connection's holder waits. */
export class Nesting {
  /** For each open transaction, how many standalone ones have been begun inside it and have not ended. */
  readonly #inside = new Map<object, number>();

  async run<Result>(outer: object, poolSize: number, transact: () => Promise<Result>): Promise<Result> {
    const count = this.#inside.get(outer) ?? 0;
    if (count === 0 && this.#inside.size + 1 >= poolSize) {
      throw new WirepactError(
        "unavailable",
        `All ${poolSize} of the pool's connections are held by transactions that wait for a standalone one. ` +
          "Begin it before or after the other, or enlarge the pool.",
      );
    }
    this.#inside.set(outer, count + 1);
    try {
      return await transact();
    } finally {
      const left = (this.#inside.get(outer) as number) - 1;
      if (left === 0) this.#inside.delete(outer);
      else this.#inside.set(outer, left);
    }
  }
}
