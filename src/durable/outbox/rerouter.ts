import { Loop } from "../../flow/loop.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import type { Carrier } from "../ports/carrier.ts";
import type { Reach } from "../ports/store.ts";

/** The most messages, and about the most bytes, that a store reroutes in one transaction. */
export const rerouteBatch = { count: 500, bytes: 1024 * 1024 } as const;

/** A broker hides its subscribers, so it is owed everything and needs no registry. */
export function reachOf({ address }: Carrier): Reach {
  return { destinations: address?.([]).destinations ?? [], hasRegistry: address === undefined };
}

/** Gives unrouted messages to their first subscribers, and held ones to other apps, in batches beside the relay. */
export class Rerouter {
  readonly #pipeline: Pipeline;
  readonly #onRound: (unready: readonly string[]) => void;
  #loop: Loop | undefined;

  /** `onRound` is told which groups still lack some of their unrouted messages. */
  constructor(pipeline: Pipeline, onRound: (unready: readonly string[]) => void) {
    this.#pipeline = pipeline;
    this.#onRound = onRound;
  }

  /** Resolves after the first batch, which is all of a small backlog. */
  async start(): Promise<void> {
    await this.#round();
    this.#loop = new Loop({ step: () => this.#round(), outage: this.#pipeline.outage });
  }

  wake(): void {
    this.#loop?.wake();
  }

  async stop(): Promise<void> {
    await this.#loop?.stop();
  }

  async #round(): Promise<number> {
    const { hasMore, groups } = await this.#pipeline.store.routes.reroute();
    this.#onRound(groups);
    return hasMore ? 0 : idleMs;
  }
}
