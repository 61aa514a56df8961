import { Loop } from "../../../flow/loop.ts";
import { reasonOf } from "../errors.ts";
import { ensureTopic } from "../topics.ts";
import type { Coordinator } from "./coordinator.ts";
import type { Reading } from "./holdings.ts";
import type { Partition, Position } from "./partition.ts";

/** Starts to read a partition, from where the group had come if it has committed there. */
type Adopt = (index: number, committed: Position | undefined) => void;

/** How often it commits and sends a heartbeat, which is also how soon it learns of a rebalance. */
const beatMs = { idle: 500, busy: 100 };

/**
 * Membership of a consumer group. The driver's own hands a partition over without waiting for its handlers, and sends
 * no more heartbeats after one has failed.
 *
 * One loop makes every request, so a commit never races a rebalance, and no handler delays it. Each round:
 *
 *   join      if the group asks. Partitions outside the new share stop; the others carry on.
 *   commit    each partition's first unfinished offset
 *   release   stopped partitions that were idle before that commit, then join again so that others get them
 *   heartbeat
 *   adopt     the partitions of the share that are not held yet
 */
export class Membership {
  readonly #loop: Loop;
  readonly #reading: Reading;
  readonly #coordinator: Coordinator;
  #share: readonly number[] = [];
  #mustJoin = true;

  /** `onRenewed` hears that its share is being read, and is safely this member's for a while longer. */
  constructor(reading: Reading, coordinator: Coordinator, adopt: Adopt, onRenewed: () => void) {
    this.#reading = reading;
    this.#coordinator = coordinator;
    this.#loop = new Loop({ step: () => this.#round(adopt, onRenewed), outage: reading.health });
  }

  rejoin(): void {
    this.#mustJoin = true;
    this.#loop.wake();
  }

  /** Commits what has been finished, and leaves, so that the others need not wait for the session to lapse. */
  async leave(): Promise<void> {
    await this.#loop.stop();
    await this.#commit().finally(() => this.#coordinator.leave());
  }

  async #round(adopt: Adopt, onRenewed: () => void): Promise<number> {
    const { holdings, cluster } = this.#reading;
    try {
      if (this.#mustJoin) await this.#join();
      const released = holdings.partitions.filter((partition) => this.#isReleasable(partition));
      const hasMoved = await this.#commit();
      holdings.partitions = holdings.partitions.filter((partition) => !released.includes(partition));
      this.#mustJoin ||= released.length > 0;
      if (this.#mustJoin) return 0;
      const sentAt = performance.now();
      await this.#coordinator.heartbeat();
      holdings.heldUntil = sentAt + cluster.settings.sessionTimeoutMs;
      await this.#adoptShare(adopt).finally(onRenewed);
      return hasMoved ? beatMs.busy : beatMs.idle;
    } catch (error) {
      const reason = reasonOf(error);
      if (reason === "UNKNOWN_MEMBER_ID" || reason === "ILLEGAL_GENERATION") holdings.loseAll();
      else if (reason !== "REBALANCE_IN_PROGRESS") throw error;
      this.#mustJoin = true;
      return 0;
    }
  }

  async #join(): Promise<void> {
    const { holdings, cluster, topic, purpose } = this.#reading;
    const layoutOf = () => ensureTopic(cluster, topic, purpose);
    // It is cleared first, so that a reason to join that comes meanwhile is not lost.
    this.#mustJoin = false;
    this.#share = await this.#coordinator.join(this.#held, layoutOf).catch((error: unknown) => {
      this.#mustJoin = true;
      throw error;
    });
    for (const partition of holdings.partitions) {
      if (this.#share.includes(partition.origin.index) || partition.stopping.aborted) continue;
      partition.stop();
      void partition.running.idle().then(() => this.#loop.wake());
    }
  }

  get #held(): number[] {
    return this.#reading.holdings.partitions.map(({ origin }) => origin.index);
  }

  /** While the app drains, all are stopped, and those of its share are kept until it leaves. */
  #isReleasable({ origin, stopping, running }: Partition): boolean {
    const isKept = this.#reading.holdings.isDraining && this.#share.includes(origin.index);
    return stopping.aborted && running.size === 0 && !isKept;
  }

  async #adoptShare(adopt: Adopt): Promise<void> {
    const held = new Set(this.#held);
    const missing = this.#share.filter((index) => !held.has(index));
    if (missing.length === 0 || this.#reading.holdings.isDraining) return;
    const committed = await this.#coordinator.committed(missing);
    for (const index of missing) adopt(index, committed.get(index));
  }

  /** Resolves to whether there was anything to commit. */
  async #commit(): Promise<boolean> {
    const moved = this.#reading.holdings.partitions
      .map((partition) => [partition, partition.position] as const)
      .filter(([{ committed }, { offset, spent }]) => committed.offset !== offset || committed.spent !== spent);
    if (moved.length === 0) return false;
    await this.#coordinator.commit(moved.map(([{ origin }, position]) => [origin.index, position]));
    for (const [partition, position] of moved) partition.committed = position;
    return true;
  }
}
