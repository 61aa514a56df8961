import { Cancellation } from "../../../flow/cancellation.ts";
import { setImmediate } from "../../../flow/real-time.ts";
import type { Batching, Line } from "../../port/batch.ts";
import type { Attempt, Consumer, Failure, Outcome } from "../../port/consumer.ts";
import { Batch, Notes } from "./batch.ts";
import { type Again, type Member, runBatch } from "./run.ts";

interface Waiter extends Member {
  readonly line: Line | undefined;
  /** When its batch starts, full or not. */
  readonly dueAt: number;
  /** Set while it is in a running batch. */
  onCancel: ((reason: unknown) => void) | undefined;
  resolve(outcome: Outcome): void;
}

const interrupted: Outcome = { kind: "interrupted" };
const held: Outcome = { kind: "interrupted", isHeld: true };

/**
 * Makes batches of single attempts, so that a transport needs to know nothing of them. The transport is asked for
 * enough attempts at once to fill each running batch and one more, and each resolves with its own message's outcome.
 */
export class Gatherer {
  /** What the transport is given. */
  readonly consumer: Consumer;
  readonly #inner: Consumer;
  readonly #batching: Batching;
  readonly #caps = new Notes<string, number>();
  /** The lines that have messages in a running batch. */
  readonly #busy = new Set<Line | undefined>();
  #waiting = new Set<Waiter>();
  #free: number;
  #timer: NodeJS.Timeout | undefined;
  #isScheduled = false;
  #isDraining = false;

  constructor(inner: Consumer, batching: Batching) {
    this.#inner = inner;
    this.#batching = batching;
    this.#free = inner.concurrency ?? 1;
    const concurrency = batching.size * (this.#free + 1);
    this.consumer = { ...inner, concurrency, attempt: (attempt) => this.#join(attempt) };
  }

  /** From now on, no batch waits to fill. */
  drain(): void {
    this.#isDraining = true;
    this.#wake();
  }

  #join(attempt: Attempt): Promise<Outcome> {
    return new Promise((resolve) => {
      const { line, cancellation, startBy = Number.POSITIVE_INFINITY } = attempt;
      const now = performance.now();
      const dueAt = now + Math.min(this.#batching.waitMs, (startBy - now) / 2);
      const waiter: Waiter = { attempt, line, dueAt, resolve, onCancel: undefined };
      this.#waiting.add(waiter);
      cancellation.onCancel((reason) => {
        if (this.#waiting.has(waiter)) this.#end(waiter, interrupted);
        else waiter.onCancel?.(reason);
        this.#wake();
      });
      this.#wake();
    });
  }

  /** All that arrives in one turn of the event loop goes together. */
  #wake(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      clearTimeout(this.#timer);
      while (this.#free > 0 && this.#startOne());
    });
  }

  #startOne(): boolean {
    const now = performance.now();
    const batch = new Batch<Waiter>(this.#batching.size);
    for (const waiter of this.#waiting) {
      const { message, number, startBy = now, mayStart } = waiter.attempt;
      if (this.#busy.has(waiter.line)) continue;
      if (startBy < now || mayStart?.() === false) this.#end(waiter, interrupted);
      else if (!batch.add(waiter, { body: message.body, cap: this.#caps.get(message.id), isRetry: number > 1 })) break;
    }
    const [first] = batch.items;
    if (first === undefined) return false;
    if (batch.wantsMore && first.dueAt > now && !this.#isDraining && first.line?.isBlocked !== true) {
      this.#timer = setTimeout(() => this.#wake(), Math.ceil(first.dueAt - now));
      return false;
    }
    void this.#run(batch.items);
    return true;
  }

  async #run(members: readonly Waiter[]): Promise<void> {
    this.#free--;
    const cancellation = new Cancellation();
    let overrun: Promise<void> | undefined;
    let wanted = members.length;
    for (const member of members) {
      this.#waiting.delete(member);
      if (member.line !== undefined) this.#busy.add(member.line);
      // Messages that will not come again are not given up because one sender has left.
      member.onCancel = (reason) => {
        if (--wanted === 0 || this.#inner.isRedelivered === true) cancellation.cancel(reason);
      };
    }
    const fates = await runBatch<Waiter, Outcome>(this.#inner, members, cancellation, (attempt, ready) => {
      const onTimeout = (failure: Failure): void => {
        for (const member of ready) member.attempt.onTimeout?.(failure);
      };
      const onOverrun = (ended: Promise<void>): void => {
        for (const member of ready) member.attempt.onOverrun?.(ended);
        overrun = ended;
      };
      return this.#inner.attempt({ ...attempt, onTimeout, onOverrun });
    });
    this.#settle(members, fates);
    if (overrun !== undefined) await overrun;
    for (const { line } of members) this.#busy.delete(line);
    this.#free++;
    this.#wake();
  }

  #settle(members: readonly Waiter[], fates: readonly (Outcome | Again)[]): void {
    this.#waiting = new Set([...members, ...this.#waiting]);
    members.forEach((member, index) => {
      const fate = fates[index] as Outcome | Again;
      const { message, cancellation } = member.attempt;
      member.onCancel = undefined;
      if (fate.kind === "again" && fate.cap !== undefined) this.#caps.set(message.id, fate.cap);
      else if (fate.kind === "handled" || fate.kind === "failed") this.#caps.delete(message.id);
      if (!this.#waiting.has(member)) return;
      if (fate.kind !== "again") this.#end(member, fate);
      else if (cancellation.isCancelled) this.#end(member, interrupted);
    });
  }

  #end(waiter: Waiter, outcome: Outcome): void {
    const { line } = waiter;
    this.#waiting.delete(waiter);
    waiter.resolve(outcome);
    if (line === undefined || outcome.kind === "handled") return;
    line.isBlocked = true;
    for (const later of this.#waiting) if (later.line === line && this.#waiting.delete(later)) later.resolve(held);
  }
}
