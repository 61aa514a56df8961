import type { Lane } from "../../ports/rows.ts";
import type { AwaitedVersions } from "../../ports/versions.ts";

/** A busy worker looks this often. An idle one looks in each of its rounds. */
const lookMs = 250;

/**
 * Fetches back the rows that older replicas have left for code that knows their version. It takes only as many as its
 * worker is about to claim, so that those replicas do not meet the whole backlog again.
 */
export class Recall {
  readonly #store: AwaitedVersions;
  readonly #lane: Lane;
  readonly #version: number;
  #nextAt = 0;

  constructor(store: AwaitedVersions, lane: Lane, version: number) {
    this.#store = store;
    this.#lane = lane;
    this.#version = version;
  }

  async before(limit: number): Promise<void> {
    if (limit === 0 || performance.now() < this.#nextAt) return;
    const count = await this.#store.recall(this.#lane, this.#version, limit);
    this.#nextAt = count > 0 ? 0 : performance.now() + lookMs;
  }
}
