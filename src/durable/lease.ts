import { newId } from "../flow/ids.ts";
import { Loop } from "../flow/loop.ts";
import { performance as realPerformance } from "../flow/real-time.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Lane, Pardon } from "./ports/rows.ts";

/**
 * `doubtful`: renewals are failing, so others may take over. `lost`: they have, and `owner` is about to be a new name.
 * `confirmed`: the lease is good again.
 */
export type LeaseChange = "doubtful" | "lost" | "confirmed";

export interface LeaseHolder {
  /** What the instance joins with, under its present name. */
  lanes(): readonly Lane[];
  /** It has joined under a new name. The lease is confirmed only after this, which is called again if it rejects. */
  onRejoin(silentMs: number): Promise<void>;
  onChange(change: LeaseChange): void;
}

/** After a blocked event loop, a renewal that is merely late gets this many ticks to land. A further block takes one. */
const grace = { ticks: 10, tickMs: 50 };
/** A process that was blocked for longer than this counts as having crashed, so that its messages come to an end. */
const maxBlockMs = 120_000;

/** This process's right to the rows that it has claimed. One renewal covers all of them. */
export class Lease {
  #owner = newId();
  #validUntil = 0;
  #hasJoined = false;
  /** When the last good renewal was asked for. */
  #renewedAt: number | undefined;
  /** How long the event loop had been busy, in all, when the last good renewal was asked for. */
  #busyMs = 0;
  /** The pardon that this process still owes the rows of its last name. */
  #owed: { readonly owner: string; readonly pardon: Pardon } | undefined;
  #loop: Loop | undefined;
  #doubt: NodeJS.Timeout | undefined;
  readonly #pipeline: Pipeline;
  readonly #holder: LeaseHolder;

  constructor(pipeline: Pipeline, holder: LeaseHolder) {
    this.#pipeline = pipeline;
    this.#holder = holder;
  }

  /** The name that claims are made in, and that settlements are fenced by. */
  get owner(): string {
    return this.#owner;
  }

  /** While this is true, nobody else can have taken over. No handler starts otherwise. */
  get isValid(): boolean {
    return performance.now() < this.#validUntil;
  }

  async start(): Promise<void> {
    await this.#renew();
    this.#loop = new Loop({ step: () => this.#renew(), outage: this.#pipeline.outage });
  }

  async stop(): Promise<void> {
    const ended = this.#loop?.stop();
    clearTimeout(this.#doubt);
    await ended;
    clearTimeout(this.#doubt);
  }

  async #renew(): Promise<number> {
    const { store, settings, logger } = this.#pipeline;
    const { leaseMs } = settings;
    if (this.#owed !== undefined) await store.instances.pardon(this.#owed.owner, this.#owed.pardon);
    this.#owed = undefined;
    const askedAt = performance.now();
    const busyMs = realPerformance.eventLoopUtilization().active;
    const wasValid = this.isValid;
    if (!this.#hasJoined) {
      await store.instances.join(this.#owner, this.#holder.lanes(), leaseMs);
      if (this.#renewedAt !== undefined) await this.#holder.onRejoin(Math.ceil(askedAt - this.#renewedAt));
      this.#hasJoined = true;
    } else if (!(await store.instances.renew(this.#owner, leaseMs))) {
      const blockedMs = Math.ceil(realPerformance.eventLoopUtilization().active - this.#busyMs);
      logger.warn(
        { leaseMs, blockedMs },
        "This process was silent past its lease, and its work was taken over. It is rejoining.",
      );
      this.#owed = { owner: this.#owner, pardon: pardonAfter(blockedMs, leaseMs) };
      this.#owner = newId();
      this.#validUntil = 0;
      this.#hasJoined = false;
      this.#holder.onChange("lost");
      return 0;
    }
    const hadLapsed = !wasValid || !this.isValid;
    this.#validUntil = askedAt + leaseMs;
    this.#renewedAt = askedAt;
    this.#busyMs = busyMs;
    clearTimeout(this.#doubt);
    this.#doubt = setTimeout(() => this.#countDown(grace.ticks), leaseMs).unref();
    if (hadLapsed) this.#holder.onChange("confirmed");
    return this.isValid ? leaseMs / 4 : 0;
  }

  #countDown(ticks: number): void {
    if (ticks === 0) this.#holder.onChange("doubtful");
    else this.#doubt = setTimeout(() => this.#countDown(ticks - 1), grace.tickMs).unref();
  }
}

/**
 * A handler that blocked this process will block the next one too, so its rerun gets time for that. A process that was
 * idle while it was silent, as when it was paused or cut off, has no such handler.
 */
function pardonAfter(blockedMs: number, leaseMs: number): Pardon {
  const wasBlocked = blockedMs > leaseMs / 2;
  return {
    clearsCrash: blockedMs <= maxBlockMs,
    leaseMs: wasBlocked ? leaseMs + Math.min(2 * blockedMs, maxBlockMs) : 0,
  };
}
