import { Loop, type Outage } from "../../flow/loop.ts";
import type { Coordinator } from "./coordinator.ts";
import { reasonOf } from "./errors.ts";
import type { Holdings } from "./holdings.ts";
import type { Partition, Position } from "./partition.ts";

export interface MembershipHost {
  readonly coordinator: Coordinator;
  readonly holdings: Holdings;
  readonly outage: Outage;
  readonly sessionTimeoutMs: number;
  /** Starts to read partitions, each from where the group had come or else from its default. */
  adopt(committed: ReadonlyMap<number, Position | undefined>): Promise<void>;
  /** The partitions are safely this member's for a while longer. */
  onRenewed(): void;
}

/** How often it commits and sends a heartbeat, which is also how soon it learns of a rebalance. */
const beatMs = { idle: 500, busy: 100 };

/**
 * Membership of a consumer group. The driver's own hands a partition over without waiting for its handlers, and never
 * looks for a new coordinator.
 *
 * One loop makes every request, so a commit never races a rebalance, and no handler delays it. Each round:
 *
 *   join      if the group asks. Partitions outside the new share stop; the others carry on.
 *   adopt     the partitions of the share that are not held yet
 *   commit    each partition's first unfinished offset
 *   release   stopped partitions that were idle before that commit, then join again so that others get them
 *   heartbeat
 */
export class Membership {
  /** Resolves once it has had its first share. */
  readonly joined: Promise<void>;
  readonly #host: MembershipHost;
  readonly #loop: Loop;
  #onJoined: () => void = () => {};
  #share: readonly number[] = [];
  #mustJoin = true;

  constructor(host: MembershipHost) {
    this.#host = host;
    this.joined = new Promise((resolve) => {
      this.#onJoined = resolve;
    });
    this.#loop = new Loop({ step: () => this.#round(), outage: host.outage });
  }

  rejoin(): void {
    this.#mustJoin = true;
    this.#loop.wake();
  }

  /** Commits what has been finished, and leaves, so that the others need not wait for the session to lapse. */
  async leave(): Promise<void> {
    await this.#loop.stop();
    try {
      await this.#commit();
    } finally {
      await this.#host.coordinator.leave();
    }
  }

  /** Stops without telling the group. */
  abandon(): void {
    void this.#loop.stop();
  }

  async #round(): Promise<number> {
    const { coordinator, holdings } = this.#host;
    const sentAt = performance.now();
    try {
      if (this.#mustJoin) await this.#join();
      const released = holdings.partitions.filter((partition) => this.#isReleasable(partition));
      const hasMoved = await this.#commit();
      holdings.remove(released);
      this.#mustJoin ||= released.length > 0;
      if (this.#mustJoin) return 0;
      await coordinator.heartbeat();
      this.#renew(sentAt);
      await this.#adopt();
      this.#onJoined();
      return hasMoved ? beatMs.busy : beatMs.idle;
    } catch (error) {
      const reason = reasonOf(error);
      if (reason === "UNKNOWN_MEMBER_ID" || reason === "ILLEGAL_GENERATION") {
        if (reason === "UNKNOWN_MEMBER_ID") coordinator.forgetMember();
        this.#share = [];
        holdings.loseAll();
      } else if (reason !== "REBALANCE_IN_PROGRESS") {
        coordinator.forgetAddress();
        throw error;
      }
      this.#mustJoin = true;
      return 0;
    }
  }

  async #join(): Promise<void> {
    const { coordinator, holdings } = this.#host;
    // It is cleared first, so that a reason to join that comes meanwhile is not lost.
    this.#mustJoin = false;
    this.#share = await coordinator.join(holdings.partitions.map(({ index }) => index)).catch((error: unknown) => {
      this.#mustJoin = true;
      throw error;
    });
    this.#renew(performance.now());
    for (const partition of holdings.partitions) {
      if (this.#share.includes(partition.index) || partition.isStopped) continue;
      partition.stop();
      void partition.running.idle().then(() => this.#loop.wake());
    }
  }

  /** While the app drains, all are stopped, and those of its share are kept until it leaves. */
  #isReleasable({ index, isStopped, running }: Partition): boolean {
    return isStopped && running.size === 0 && !(this.#host.holdings.isDraining && this.#share.includes(index));
  }

  async #adopt(): Promise<void> {
    const { coordinator, holdings } = this.#host;
    const missing = this.#share.filter((index) => !holdings.has(index));
    if (missing.length === 0 || holdings.isDraining) return;
    await this.#host.adopt(await coordinator.committed(missing));
  }

  /** Resolves to whether there was anything to commit. */
  async #commit(): Promise<boolean> {
    const moved = this.#host.holdings.partitions
      .map((partition) => ({ partition, position: partition.position }))
      .filter(
        ({ partition: { committed }, position }) =>
          committed?.offset !== position.offset || committed.spent !== position.spent,
      );
    if (moved.length === 0) return false;
    await this.#host.coordinator.commit(new Map(moved.map(({ partition, position }) => [partition.index, position])));
    for (const { partition, position } of moved) partition.committed = position;
    return true;
  }

  #renew(sentAt: number): void {
    this.#host.holdings.heldUntil = sentAt + this.#host.sessionTimeoutMs;
    this.#host.onRenewed();
  }
}
