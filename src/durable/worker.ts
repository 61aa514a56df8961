import { WirepactError } from "../contract/errors.ts";
import { Loop } from "../flow/loop.ts";
import { finishesBefore } from "../flow/waiting.ts";
import type { Consumer } from "../transports/consumer.ts";
import { Handling } from "./handling.ts";
import type { Lease, LeaseChange } from "./lease.ts";
import { idleMs, type Pipeline } from "./pipeline.ts";
import type { Quarantine } from "./quarantine.ts";
import type { Claim, Held, Lane, Settlement } from "./rows.ts";
import { Slots } from "./slots.ts";

/** Handlers that share a transaction run one by one in it, and more of them share a commit. */
const defaultConcurrency = { ordinary: 16, sharing: 256 };
/** While there is other work to do, a settlement waits this long for company. */
const settleMs = 10;
/** Rows claimed ahead go back after this long, and a slow suspect stops holding up its lane. */
const patienceMs = 1000;

const nothing: Claim = { limit: 0, suspects: false };
const oneSuspect: Claim = { limit: 1, suspects: true };

/*
 * Serves one subscription's lane of the inbox. Each round is one exchange with the store: it settles what has
 * finished and claims what there is room for. A row is therefore queued, running, or finished and awaiting
 * settlement; its key's next row can be claimed only once that settlement has committed.
 *
 * Suspects come first, one at a time, and the turn is kept until the suspect's settlement has committed.
 */
export class Worker {
  readonly lane: Lane;
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #quarantine: Quarantine;
  readonly #slots: Slots;
  readonly #loop: Loop;
  readonly #isForTransact: boolean;
  #settlements: Settlement[] = [];
  #hasSuspects = false;
  #suspect: Held | undefined;
  #suspectsSince = 0;
  /** An exchange failed, and may have claimed rows all the same. */
  #mayHoldStrays = false;
  /** A round is about to take the settlements, so a new one need not ask for another. */
  #isGathering = false;
  #isDraining = false;
  #onIdle: (() => void) | undefined;

  constructor(pipeline: Pipeline, consumer: Consumer, lease: Lease, quarantine: Quarantine) {
    const isSharing = consumer.isTransactional && pipeline.store.sharesTransactions === true;
    const wanted = consumer.concurrency ?? defaultConcurrency[isSharing ? "sharing" : "ordinary"];
    this.lane = laneOf(consumer);
    // Rows that only waited for a connection would be better left to a replica.
    const most = consumer.isTransactional ? pipeline.store.reserveTransactions?.(this.lane) : undefined;
    const concurrency = Math.min(wanted, most ?? wanted);
    this.#pipeline = pipeline;
    this.#isForTransact = consumer.isTransactional;
    this.#lease = lease;
    this.#quarantine = quarantine;
    const handling = new Handling(pipeline, consumer, this.lane);
    this.#slots = new Slots(concurrency, handling, lease, (held, settlement) => this.#finish(held, settlement));
    this.#loop = new Loop({ step: () => this.#step(), outage: pipeline.outage });
  }

  wake(): void {
    this.#loop.wake();
  }

  onLease(change: LeaseChange): void {
    if (change === "confirmed") this.#slots.fill();
    else this.#slots.interrupt(new WirepactError("cancelled", "This process no longer holds the message's lease."));
    if (change === "lost") {
      this.#slots.withdraw(0);
      this.#settlements = [];
      this.#suspect = undefined;
    }
    this.wake();
  }

  /** Claims no more, and waits for running handlers until the deadline. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#isDraining = true;
    this.#handBack(0);
    this.wake();
    if (this.#slots.running === 0) return;
    const idle = new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
    if (await finishesBefore(idle, deadline)) return;
    this.#slots.interrupt(deadline.reason);
    await idle;
  }

  /** Ends the loop, and commits the last settlements. */
  async stop(): Promise<void> {
    await this.#loop.stop();
    if (this.#settlements.length > 0) await this.#exchange(nothing);
  }

  async #step(): Promise<number> {
    this.#isGathering = true;
    if (this.#slots.running + this.#settlements.length > 0) await new Promise(setImmediate);
    this.#isGathering = false;
    this.#handBack(patienceMs);
    const isSuspectOver = this.#suspect === undefined;
    const claim = this.#nextClaim();
    let nextDueMs = Number.POSITIVE_INFINITY;
    if (claim.limit > 0 || this.#settlements.length > 0) nextDueMs = await this.#exchange(claim);
    if (isSuspectOver && this.#suspect === undefined && !this.#mayKeepTurn()) this.#quarantine.give(this);
    if (this.#slots.queued > 0) return settleMs;
    const next = this.#hasSuspects || claim.suspects ? this.#suspectRestMs(claim) : idleMs;
    return Math.min(next, nextDueMs > 0 || this.#ordinaryClaim().limit > 0 ? nextDueMs : idleMs);
  }

  /** Suspects just found are asked for at once. After that, a finished handler or the quarantine wakes this. */
  #suspectRestMs(claim: Claim): number {
    if (!this.#canStartSuspect()) return idleMs;
    return claim.suspects || this.#quarantine.take(this) ? 1 : idleMs;
  }

  /** Turns go by time, so a fast lane does not wait out a slow lane's suspect for each one of its own. */
  #mayKeepTurn(): boolean {
    return this.#hasSuspects && this.#canStartSuspect() && this.#quarantine.heldMs < patienceMs;
  }

  #nextClaim(): Claim {
    const wantsTurn = this.#hasSuspects && this.#canStartSuspect() && this.#settlements.length === 0;
    return wantsTurn && this.#quarantine.take(this) ? oneSuspect : this.#ordinaryClaim();
  }

  #canStartSuspect(): boolean {
    return this.#suspect === undefined && this.#slots.hasFreeSlot && this.#lease.isValid && !this.#isDraining;
  }

  #ordinaryClaim(): Claim {
    if (this.#isDraining || !this.#lease.isValid) return nothing;
    // A suspect that lacks only a free slot would never get one while a backlog kept filling them.
    if (this.#hasSuspects && this.#suspect === undefined && this.#quarantine.isOpenTo(this)) return nothing;
    const isYielding =
      (this.#hasSuspects || this.#suspect !== undefined) && performance.now() - this.#suspectsSince < patienceMs;
    return isYielding ? nothing : { limit: this.#slots.room, suspects: false };
  }

  async #exchange(claim: Claim): Promise<number> {
    const { inbox } = this.#pipeline.store;
    const { owner } = this.#lease;
    if (this.#mayHoldStrays) {
      await inbox.release(this.lane, owner, [...this.#slots.seqs, ...this.#settlements.map(({ seq }) => seq)]);
    }
    const settlements = this.#settlements;
    const count = settlements.length;
    this.#mayHoldStrays = true;
    const { rows, hasSuspects, nextDueMs } = await inbox.exchange(this.lane, owner, settlements.slice(), {
      ...claim,
      isForTransact: this.#isForTransact,
    });
    this.#mayHoldStrays = false;
    settlements.splice(0, count);
    if (owner !== this.#lease.owner) return 0;
    const claimedAt = performance.now();
    const claimed = rows.map((row): Held => ({ row, owner, claimedAt }));
    if (claim.suspects) this.#suspect = claimed[0];
    if (claim.suspects || (!this.#hasSuspects && this.#suspect === undefined)) this.#suspectsSince = claimedAt;
    this.#hasSuspects = hasSuspects;
    if (this.#isDraining) for (const held of claimed) this.#finish(held, { kind: "released", seq: held.row.seq });
    else this.#slots.add(claimed);
    return nextDueMs;
  }

  #handBack(waitedMs: number): void {
    for (const held of this.#slots.withdraw(waitedMs)) this.#finish(held, { kind: "released", seq: held.row.seq });
  }

  #finish(held: Held, settlement: Settlement | undefined): void {
    if (settlement !== undefined && held.owner === this.#lease.owner) this.#settlements.push(settlement);
    if (held === this.#suspect) this.#suspect = undefined;
    if (this.#slots.running === 0) this.#onIdle?.();
    if (!this.#isGathering && this.#slots.queued <= this.#settlements.length) this.wake();
  }
}

/** `durable` refuses to start a consumer that has no group. */
export function laneOf({ group, channel }: Consumer): Lane {
  return { group: group as string, event: channel };
}
