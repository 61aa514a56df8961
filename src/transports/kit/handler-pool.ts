import { Cancellation } from "../../flow/cancellation.ts";
import { isThenable, type MaybePromise } from "../../flow/maybe.ts";
import { setImmediate } from "../../flow/real-time.ts";
import { Running } from "./running.ts";

/** One attempt, and the settling of its outcome. It never throws or rejects. */
export type Job<Result = unknown> = (cancellation: Cancellation) => MaybePromise<Result>;

/**
 * Runs one subscription's jobs, so many at a time. It asks for the next whenever it has room, so the transport decides
 * what may start and keeps what waits. Jobs that never wait still leave the event loop its turns.
 */
export class HandlerPool {
  readonly #concurrency: number;
  readonly #next: () => Job | undefined;
  readonly #running = new Running();
  readonly #sliceMs: number;
  #sliceEndsAt: number | undefined;
  #isSliceSpent = false;
  /** Jobs that are on the stack, and so not yet in `#running`. */
  #starting = 0;
  #kept = 0;

  constructor(concurrency: number, next: () => Job | undefined, sliceMs = 10) {
    this.#concurrency = concurrency;
    this.#next = next;
    this.#sliceMs = sliceMs;
  }

  get running(): number {
    return this.#running.size + this.#starting;
  }

  get hasRoom(): boolean {
    return this.running + this.#kept < this.#concurrency;
  }

  /** Starts jobs for as long as there are any and there is room. Call it when there may be a new one. */
  fill(): void {
    while (this.step());
  }

  /** Starts one job, and returns whether it did. */
  step(): boolean {
    const job = this.hasRoom && this.#hasTime() ? this.#next() : undefined;
    if (job !== undefined) this.run(job);
    return job !== undefined;
  }

  /** Starts a job out of turn. The caller has checked `hasRoom`. */
  run<Result>(job: Job<Result>): MaybePromise<Result> {
    const cancellation = new Cancellation();
    this.#starting++;
    const result = job(cancellation);
    this.#starting--;
    if (isThenable(result)) {
      this.#running.begin(cancellation);
      result.then(() => {
        this.#running.end(cancellation);
        this.fill();
      });
    }
    return result;
  }

  /** Keeps a place for a handler that outlives its job. A drain does not wait for it. */
  readonly keepPlace = (ended: Promise<void>): void => {
    this.#kept++;
    void ended.then(() => {
      this.#kept--;
      this.fill();
    });
  };

  interrupt(reason: unknown): void {
    this.#running.interrupt(reason);
  }

  /** Resolves when no job is running: by itself, or by being interrupted at the deadline. Stop giving it jobs first. */
  drain(deadline: AbortSignal): Promise<void> {
    return this.#running.drain(deadline);
  }

  /** Handlers that never wait would run a whole backlog in microtasks, and starve heartbeats, acks and `stop()`. */
  #hasTime(): boolean {
    const now = performance.now();
    if (this.#sliceEndsAt === undefined) {
      this.#sliceEndsAt = now + this.#sliceMs;
      setImmediate(this.#nextTurn);
    }
    this.#isSliceSpent = now > this.#sliceEndsAt;
    return !this.#isSliceSpent;
  }

  readonly #nextTurn = (): void => {
    this.#sliceEndsAt = undefined;
    if (this.#isSliceSpent) this.fill();
  };
}
