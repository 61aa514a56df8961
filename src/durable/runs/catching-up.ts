import { appStopping } from "../../contract/errors.ts";
import { realPause } from "../../flow/real-time.ts";
import type { Lane } from "../ports/rows.ts";
import type { AppStore } from "../ports/store.ts";

const maxRestMs = 100;

/** Waits until some lanes have handled what is stored for them, so that a timeout cannot pass an event that came in time. */
export class CatchingUp {
  readonly #store: AppStore;
  readonly #lanes: readonly Lane[];
  readonly #isDraining: () => boolean;
  #last: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(store: AppStore, lanes: readonly Lane[], isDraining: () => boolean) {
    this.#store = store;
    this.#lanes = lanes;
    this.#isDraining = isDraining;
  }

  /** Callers share a round, but never one that began before their call. */
  wait(): Promise<void> {
    this.#next ??= this.#last.then(() => {
      this.#next = undefined;
      return this.#round();
    });
    this.#last = this.#next.catch(() => {});
    return this.#next;
  }

  async #round(): Promise<void> {
    const { reports } = this.#store;
    for (const stage of ["outbox", "inbox"] as const) {
      const through = await reports.lastSeq(stage);
      for (let restMs = 1; await reports.isPending(stage, this.#lanes, through); restMs *= 2) {
        if (this.#isDraining()) throw appStopping();
        await realPause(Math.min(maxRestMs, restMs));
      }
    }
  }
}
