import { WirepactError } from "../../contract/errors.ts";
import { Loop } from "../../flow/loop.ts";
import { setImmediate } from "../../flow/real-time.ts";
import type { Consumer } from "../../transports/port/consumer.ts";
import type { Lease, LeaseChange } from "../lease.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import { type Claim, type Held, type Lane, type Settlement, suspectCrashes } from "../ports/rows.ts";
import type { ClaimedWork } from "./claiming/claimed-rows.ts";
import { claimedWorkOf } from "./claiming/claimed-work.ts";
import { Crowding } from "./claiming/crowding.ts";
import { type ClaimingWrite, DirectClaims } from "./claiming/direct-claims.ts";
import { Limiter } from "./claiming/limiter.ts";
import type { Quarantine } from "./claiming/quarantine.ts";
import { Recall } from "./claiming/recall.ts";

/** While there is other work to do, a settlement waits this long for company. */
const settleMs = 10;
/** Rows claimed ahead go back after this long, and a slow suspect stops holding up its lane. */
const patienceMs = 1000;

const nothing: Claim = { limit: 0, suspects: false };
const oneSuspect: Claim = { limit: 1, suspects: true };

/*
 * A worker serves one subscription's lane of the inbox, in rounds. Each round is one exchange with the store: it
 * settles what has finished and claims what there is room for. A row is therefore queued, running, or finished and
 * awaiting settlement; its key's next row can be claimed only once that settlement has committed.
 *
 * The mode says what a round claims. A suspect is a row that has been through two crashes. A process runs one at a
 * time, so that another crash points at one message, and the quarantine says which worker has the turn.
 *
 *   mode             claims                               becomes
 *   ordinary         what there is room for               suspectsWaiting, when an exchange reports a suspect
 *   suspectsWaiting  one suspect, given room and a turn   suspectRunning, with one; ordinary, if none is left
 *   suspectRunning   no other suspect                     suspectsWaiting, when it ends or the lease is lost
 *   draining         nothing                              nothing else; drain() leads here from any mode
 *
 * In the two suspect modes, ordinary rows hold back for `patienceMs` and are then claimed too. The turn is kept until
 * the suspect's settlement has committed.
 */
type Mode =
  | { readonly name: "ordinary" | "draining" }
  | { readonly name: "suspectsWaiting"; readonly since: number }
  | { readonly name: "suspectRunning"; readonly since: number; readonly suspect: Held };

/**
 * `gathering`: a round is about to take the settlements, so a new one need not ask for another. `unanswered`: an
 * exchange is on its way, or has failed and may have claimed rows all the same. `answered`: neither.
 */
type Round = "gathering" | "unanswered" | "answered";

export class Worker {
  readonly lane: Lane;
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #quarantine: Quarantine;
  readonly #rows: ClaimedWork;
  readonly #loop: Loop;
  readonly #recall: Recall | undefined;
  readonly #limiter: Limiter | undefined;
  readonly #use: Pick<Claim, "isForTransact" | "batches">;
  readonly #crowding: Crowding | undefined;
  /** Crowding cut the last claim. That may end with no event, so the worker looks again soon. */
  #isHeldBack = false;
  readonly #direct = new DirectClaims(() => this.wake());
  /** The lane may have due rows: the last round left some, or did not look. */
  #isBehind = true;
  #settlements: Settlement[] = [];
  #mode: Mode = { name: "ordinary" };
  #round: Round = "answered";

  constructor(pipeline: Pipeline, consumer: Consumer, lane: Lane, lease: Lease, quarantine: Quarantine) {
    this.lane = lane;
    this.#pipeline = pipeline;
    const { limits, batching, isolation, isTransactional: isForTransact } = consumer;
    this.#use = { isForTransact, batches: batching && { size: batching.size, isolation } };
    this.#crowding = batching && new Crowding(batching.size);
    this.#lease = lease;
    this.#quarantine = quarantine;
    const version = consumer.versions?.version ?? 1;
    this.#recall = version > 1 ? new Recall(pipeline.store.versions, this.lane, version) : undefined;
    this.#rows = claimedWorkOf(pipeline, consumer, this.lane, lease, (held, settlement) =>
      this.#finish(held, settlement),
    );
    const { store, logger } = pipeline;
    this.#limiter =
      limits &&
      new Limiter({ store: store.inbox, logger, lane: this.lane, limits, isForTransact, wake: () => this.wake() });
    this.#loop = new Loop({ step: () => this.#step(), outage: pipeline.outage });
  }

  wake(): void {
    this.#loop.wake();
  }

  /** Gives up the rows that were claimed ahead. */
  handBackAll(): void {
    this.#handBack(0);
  }

  /** Lets a write add its row as claimed, if a round would claim it next anyway. That saves the round. */
  async claimThrough(write: ClaimingWrite): Promise<void> {
    const isPlain = this.#mode.name === "ordinary" && this.#limiter === undefined && !this.#direct.isReleaseDue;
    if (!isPlain || this.#isBehind || this.#ordinaryClaim().limit <= this.#direct.size) {
      await write(undefined);
      return;
    }
    const { owner } = this.#lease;
    await this.#direct.track(async () => {
      const row = await write(owner);
      if (row !== undefined && owner === this.#lease.owner) this.#run([{ row, owner, claimedAt: performance.now() }]);
    });
  }

  onLease(change: LeaseChange): void {
    if (change === "confirmed") this.#rows.pool.fill();
    else this.#rows.pool.interrupt(new WirepactError("cancelled", "This process no longer holds the message's lease."));
    if (change === "lost") {
      for (const held of this.#rows.withdraw(0)) this.#limiter?.finish(held);
      this.#settlements = [];
      this.#endSuspect();
    }
    this.wake();
  }

  /** Claims no more, and waits for running handlers until the deadline. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#mode = { name: "draining" };
    this.#handBack(0);
    this.wake();
    await this.#rows.pool.drain(deadline);
  }

  /** Ends the loop, and commits the last settlements. */
  async stop(): Promise<void> {
    await this.#loop.stop();
    if (this.#hasNews) await this.#exchange(nothing);
  }

  get #hasNews(): boolean {
    return this.#settlements.length > 0 || this.#limiter?.hasNews === true;
  }

  async #step(): Promise<number> {
    if (this.#round === "answered" && this.#rows.pool.running + this.#settlements.length > 0) {
      this.#round = "gathering";
      await new Promise(setImmediate);
      this.#round = "answered";
    }
    this.#handBack(patienceMs);
    const wasRunningSuspect = this.#mode.name === "suspectRunning";
    const claim = this.#uncrowded(this.#nextClaim());
    let nextDueMs = Number.POSITIVE_INFINITY;
    if (claim.limit > 0 || this.#hasNews) nextDueMs = await this.#exchange(claim);
    else this.#isBehind = true;
    if (!wasRunningSuspect && !this.#mayKeepTurn()) this.#quarantine.give(this);
    if (this.#rows.queued > 0 || this.#isHeldBack) return settleMs;
    // Suspects just found are asked for at once. After that, a finished handler or the quarantine wakes this.
    if (this.#canStartSuspect() && this.#quarantine.take(this)) return 1;
    return Math.min(idleMs, nextDueMs > 0 || this.#ordinaryClaim().limit > 0 ? nextDueMs : idleMs);
  }

  /** Turns go by time, so a fast lane does not wait out a slow lane's suspect for each one of its own. */
  #mayKeepTurn(): boolean {
    return this.#mode.name === "suspectRunning" || (this.#canStartSuspect() && this.#quarantine.heldMs < patienceMs);
  }

  #nextClaim(): Claim {
    const wantsTurn = this.#canStartSuspect() && this.#settlements.length === 0;
    return wantsTurn && this.#quarantine.take(this) ? oneSuspect : this.#ordinaryClaim();
  }

  #uncrowded(claim: Claim): Claim {
    const room = this.#crowding?.roomBeside(this.#rows) ?? claim.limit;
    this.#isHeldBack = !claim.suspects && room < claim.limit;
    return this.#isHeldBack ? { ...claim, limit: room } : claim;
  }

  #canStartSuspect(): boolean {
    return this.#mode.name === "suspectsWaiting" && this.#rows.hasRoom && this.#lease.isValid;
  }

  #ordinaryClaim(): Claim {
    const mode = this.#mode;
    if (mode.name === "draining" || !this.#lease.isValid) return nothing;
    // A suspect that lacks only room would never get any while a backlog kept taking it.
    if (mode.name === "suspectsWaiting" && this.#quarantine.isOpenTo(this)) return nothing;
    if ("since" in mode && performance.now() - mode.since < patienceMs) return nothing;
    return { limit: this.#rows.room, suspects: false };
  }

  async #exchange(claim: Claim): Promise<number> {
    if (this.#recall !== undefined) await this.#recall.before(claim.limit);
    const { inbox } = this.#pipeline.store;
    const { owner } = this.#lease;
    if (this.#round === "unanswered" || this.#direct.isReleaseDue) {
      const known = (): number[] => [...this.#rows.seqs, ...this.#settlements.map(({ seq }) => seq)];
      await this.#direct.release(() => inbox.release(this.lane, owner, known()));
    }
    const settlements = this.#settlements;
    const count = settlements.length;
    this.#round = "unanswered";
    const answer = await inbox.exchange(this.lane, owner, settlements.slice(), {
      ...claim,
      ...this.#limiter?.claimFor(claim),
      ...this.#use,
      isAhead: this.#rows.queued > 0 || this.#isHeldBack,
    });
    const { rows, hasSuspects, nextDueMs, isPaused, blocked = 0 } = answer;
    this.#crowding?.noteClaim(rows.length, blocked);
    this.#round = "answered";
    this.#isBehind = nextDueMs === 0;
    settlements.splice(0, count);
    if (owner !== this.#lease.owner) return 0;
    if (isPaused) this.handBackAll();
    const claimedAt = performance.now();
    const claimed = rows.map((row): Held => ({ row, owner, claimedAt }));
    if (this.#limiter !== undefined)
      return Math.min(nextDueMs, await this.#admit(this.#limiter, claimed, isPaused ? 0 : claim.limit, hasSuspects));
    this.#mode = modeAfter(this.#mode, claim.suspects ? claimed[0] : undefined, hasSuspects);
    this.#run(claimed);
    return nextDueMs;
  }

  /** A suspect may come from a limit's line at any time. Unless it can have the turn, it goes back to the suspects. */
  async #admit(limiter: Limiter, claimed: readonly Held[], room: number, hasSuspects: boolean): Promise<number> {
    const { owner } = this.#lease;
    this.#round = "unanswered";
    const { rows, nextDueMs } = await limiter.admit(claimed, owner, room);
    this.#round = "answered";
    if (owner !== this.#lease.owner) {
      for (const held of rows) limiter.finish(held);
      return 0;
    }
    const suspects = rows.filter(({ row }) => row.crashes >= suspectCrashes);
    const isFree = this.#mode.name === "ordinary" || this.#mode.name === "suspectsWaiting";
    const suspect = suspects.length > 0 && isFree && this.#quarantine.take(this) ? suspects.shift() : undefined;
    this.#mode = modeAfter(this.#mode, suspect, hasSuspects);
    for (const held of suspects) this.#finish(held, { kind: "released", seq: held.row.seq });
    this.#run(rows.filter((held) => !suspects.includes(held)));
    return room > 0 ? nextDueMs : Number.POSITIVE_INFINITY;
  }

  #run(claimed: readonly Held[]): void {
    if (this.#mode.name !== "draining") this.#rows.add(claimed);
    else for (const held of claimed) this.#finish(held, { kind: "released", seq: held.row.seq });
  }

  #handBack(waitedMs: number): void {
    for (const held of this.#rows.withdraw(waitedMs)) this.#finish(held, { kind: "released", seq: held.row.seq });
  }

  #finish(held: Held, settlement: Settlement | undefined): void {
    if (held.isSettled) {
      if (this.#isBehind || this.#mode.name !== "ordinary") this.wake();
      return;
    }
    this.#limiter?.finish(held);
    this.#crowding?.noteEnd();
    if (settlement !== undefined && held.owner === this.#lease.owner) this.#settlements.push(settlement);
    if (this.#mode.name === "suspectRunning" && this.#mode.suspect === held) this.#endSuspect();
    if (this.#round !== "gathering" && this.#rows.queued <= this.#settlements.length) this.wake();
  }

  /** The next exchange tells whether there are more. */
  #endSuspect(): void {
    if (this.#mode.name === "suspectRunning") this.#mode = { name: "suspectsWaiting", since: this.#mode.since };
  }
}

/** The mode after an exchange, given the suspect that it claimed and whether it left any. */
function modeAfter(mode: Mode, suspect: Held | undefined, hasSuspects: boolean): Mode {
  if (mode.name === "draining" || mode.name === "suspectRunning") return mode;
  if (suspect !== undefined) return { name: "suspectRunning", since: suspect.claimedAt, suspect };
  if (!hasSuspects) return { name: "ordinary" };
  return mode.name === "ordinary" ? { name: "suspectsWaiting", since: performance.now() } : mode;
}
