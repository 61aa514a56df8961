import { nextTick } from "node:process";
import { hasCode, messageOf, quote, WirepactError } from "../contract/errors.ts";
import { isAnyError } from "../contract/kinds.ts";
import { snooze } from "../contract/verdicts.ts";
import { Cancellation } from "../flow/cancellation.ts";
import { isThenable, type MaybePromise } from "../flow/maybe.ts";
import { inMicrotask } from "../flow/microtask.ts";
import { setImmediate } from "../flow/real-time.ts";
import type { Ending, StepRecord } from "../transports/port/runs.ts";
import { attempts, StepAttempt, type Surroundings } from "./attempt.ts";
import { bounds } from "./bounds.ts";
import { type Call, type Request, StepPromise } from "./call.ts";
import { errorFrom, logFailedRun, misuse, storedFormOf } from "./errors.ts";
import { holdLost, Waits } from "./waits.ts";

/** A run's next turn waits behind this one, so while steps run beside waits, this one looks for news this often. */
const lookMs = 200;
/** The wait before a turn that was given up comes again. */
const againMs = 20;

type Verdict =
  | { readonly kind: "returned"; readonly value: unknown }
  | { readonly kind: "threw" | "misused"; readonly error: unknown }
  | { readonly kind: "given-up" }
  | { readonly kind: "replayed" };

/*
 * A turn runs the workflow's function from its start, and goes on until the run ends or has only waits left. Each round
 * of its loop lets the function run as far as it can, and then does the first of these that applies:
 *
 *   1. With a verdict, it waits for running steps, and stores the ending.
 *   2. It gives the function one stored outcome. Being stored first, an outcome is the same now as in a replay.
 *   3. It ends waits: by a cancel once no step runs, then by an event, then by their time.
 *   4. It rests while steps run, or through a very short wait.
 *   5. It pauses the run. The function's promises then never settle, so no `catch` or `finally` runs.
 */
export class Turn {
  hasFailedRun = false;
  readonly #around: Surroundings;
  readonly #waits: Waits;
  readonly #keepMs: number;
  readonly #stored: ReadonlySet<StepRecord>;
  readonly #running = new Set<Cancellation>();
  #verdict: Verdict | undefined;
  /** What the turn itself failed with, if it was given up for that. */
  #failure: unknown;
  #isPausing = false;
  /** The function has been given an outcome that this turn stored. */
  #hasAdvanced = false;
  /** Something has happened since the round began. */
  #isStirred = false;
  #onStir: (() => void) | undefined;

  constructor(around: Surroundings, keepMs: number) {
    this.#around = around;
    this.#keepMs = keepMs;
    this.#stored = new Set(around.held.steps);
    this.#waits = new Waits(around.held, around.journal);
  }

  /** Takes a call of one of the run's methods. */
  readonly ask = (read: () => Request): Promise<unknown> => {
    const { held, journal } = this.#around;
    const inside = attempts.getStore();
    const outer = inside?.around === this.#around ? inside : undefined;
    if (this.#verdict !== undefined && outer === undefined) return new StepPromise();
    try {
      const request = read();
      if (outer !== undefined) {
        throw misuse(
          request.name,
          `was begun inside step ${quote(outer.call.name)}. Begin it in the workflow's function.`,
        );
      }
      const call = journal.open(request, held.now());
      held.replaying?.asked(call.name, call.kind);
      const isStored = this.#stored.has(call.record);
      if (!isStored && this.#mayBegin(call)) this.#attempt(call);
      else if (call.record.state === "waiting" && !this.#isReplayDue) this.#waits.add(call, isStored);
      this.#stir();
      return call.promise;
    } catch (error) {
      this.#decide({ kind: "misused", error });
      const promise = new StepPromise();
      if (outer === undefined) return promise;
      // The outer step is let end, and its outcome is thrown away.
      outer.misuse ??= error;
      promise.reject(error);
      return promise;
    }
  };

  /** Resolves once the run has ended or paused. It throws a snooze if the turn must come again. */
  async play(body: () => unknown, cancellation: Cancellation): Promise<void> {
    cancellation.onCancel((reason) => this.#giveUp(reason));
    (async () => body())().then(
      (value) => this.#decide({ kind: "returned", value }),
      (error) => this.#decide({ kind: "threw", error }),
    );
    for (let isOver = false; !isOver; ) {
      await microtasksDone();
      this.#isStirred = false;
      try {
        const round = this.#round();
        isOver = isThenable(round) ? await round : round;
      } catch (error) {
        if (this.#verdict?.kind === "given-up" && this.#running.size === 0) throw error;
        this.#giveUp(error);
      }
    }
  }

  /** Whether the turn is over. The rounds that every step has are spared an async function's promises. */
  #round(): MaybePromise<boolean> {
    const isBusy = this.#running.size > 0;
    if (this.#verdict !== undefined) return isBusy ? this.#awaitSteps() : this.#end(this.#verdict).then(() => true);
    if (this.#giveNext()) return false;
    return isBusy && this.#waits.isEmpty ? this.#awaitSteps() : this.#attendWaits(isBusy);
  }

  #awaitSteps(): Promise<boolean> {
    return new Promise((resolve) => {
      this.#onStir = () => resolve(false);
    });
  }

  async #attendWaits(isBusy: boolean): Promise<boolean> {
    const { held } = this.#around;
    const waits = this.#waits;
    if (waits.isCancelling && !isBusy && !this.#isReplayDue && (await waits.cancel())) return false;
    if (this.#isReplayDue) this.#decide({ kind: "replayed" });
    else if (waits.mayHaveEvent || (isBusy && waits.hasUnstored)) await waits.look();
    else if (waits.wakeAt <= held.now()) await this.#takeDue();
    else if (!waits.isEmpty && !isBusy && this.#isWorthPausing) return this.#pause();
    else if (!waits.isEmpty) {
      const dueMs = waits.wakeAt - held.now();
      if (!(await this.#rest(Math.min(lookMs, dueMs))) && (isBusy || dueMs > lookMs)) await waits.look();
    } else if (!(await this.#rest(bounds.stalledMs))) {
      const message = `The workflow has awaited something that is not a step for ${bounds.stalledMs} ms. Move it into run.step().`;
      this.#decide({ kind: "misused", error: new WirepactError("timeout", message) });
    }
    return false;
  }

  /** An error waits for the steps beside it, so that nothing compensates for work that is still going on. */
  #giveNext(): boolean {
    const { journal, values } = this.#around;
    const call = journal.take(() => this.#running.size === 0 && !this.#waits.hasSteps);
    if (call === undefined) return false;
    this.#hasAdvanced ||= !this.#stored.has(call.record);
    const { name, state, event, result, error } = call.record;
    try {
      if (state !== "done" && error !== undefined) call.promise.reject(errorFrom(error));
      else call.promise.resolve(event === undefined ? values.decode(result) : { event, data: values.decode(result) });
    } catch (cause) {
      const fault = `has a stored result that cannot be read. ${messageOf(cause)}`;
      this.#decide({ kind: "misused", error: misuse(name, fault, "malformed") });
    }
    return true;
  }

  async #takeDue(): Promise<void> {
    if (!this.#around.held.isDraining()) for (const call of await this.#waits.takeDue()) this.#attempt(call);
    else this.#decide({ kind: "given-up" });
  }

  /** Otherwise a long run of short waits would spend most of its time in replays. */
  get #isWorthPausing(): boolean {
    const { held, journal } = this.#around;
    return this.#waits.wakeAt - held.now() > journal.size * (held.replayMsPerStep ?? 0);
  }

  async #pause(): Promise<boolean> {
    await new Promise((resolve) => setImmediate(resolve));
    if (this.#isStirred) return false;
    this.#isPausing = true;
    this.#isPausing = await this.#waits.pause();
    return this.#isPausing;
  }

  #mayBegin(call: Call): boolean {
    const { held, journal } = this.#around;
    const isHeldBack = this.#isPausing || held.isDraining() || (this.#waits.isCancelling && !journal.shields(call));
    return call.work !== undefined && !isHeldBack && !this.#isReplayDue;
  }

  /** Only in the test harness. From then on the function's calls are compared, and left for the replay to begin. */
  get #isReplayDue(): boolean {
    return this.#around.held.replaying !== undefined && this.#hasAdvanced && this.#running.size === 0;
  }

  async #attempt(call: Call): Promise<void> {
    if (this.#verdict !== undefined) return;
    const cancellation = new Cancellation();
    const attempt = new StepAttempt(this.#around, call, cancellation);
    this.#running.add(cancellation);
    try {
      const news = await attempt.run();
      if (attempt.misuse !== undefined) this.#decide({ kind: "misused", error: attempt.misuse });
      else if (news === undefined) this.#giveUp(holdLost);
      else {
        this.#waits.hear(news);
        if (call.record.state === "waiting") this.#waits.add(call, true);
      }
    } catch (error) {
      this.#giveUp(error);
    }
    this.#running.delete(cancellation);
    this.#stir();
  }

  async #end(verdict: Verdict): Promise<void> {
    if (verdict.kind === "given-up") throw this.#failure ?? snooze(againMs);
    if (verdict.kind === "replayed") return this.#waits.store();
    const { held, journal, key, logger } = this.#around;
    const { cause, ...ending } = this.#endingOf(verdict);
    if (verdict.kind !== "misused") {
      try {
        held.replaying?.ended(ending);
      } catch (error) {
        return this.#end({ kind: "misused", error });
      }
      if (this.#isReplayDue) return this.#waits.store();
    }
    const dropped = { state: "dropped", wakeAt: undefined, endedAt: held.now() } as const;
    const steps = ending.state === "failed" ? [] : journal.unfinished().map((record) => ({ ...record, ...dropped }));
    if ((await held.record({ steps, ending: { keepMs: this.#keepMs, ...ending } })) === undefined) throw holdLost;
    if (ending.state !== "failed") return;
    this.hasFailedRun = true;
    logFailedRun(logger, key, cause);
  }

  #endingOf(
    verdict: Exclude<Verdict, { kind: "given-up" | "replayed" }>,
  ): Omit<Ending, "keepMs"> & { readonly cause?: unknown } {
    const { journal, values } = this.#around;
    let cause: unknown;
    try {
      if (verdict.kind !== "returned") throw verdict.error;
      const unawaited = journal.unawaited();
      if (unawaited !== undefined) {
        throw misuse(unawaited.name, "was not awaited. Await each step before returning, and use no forEach for them.");
      }
      return { state: "done", result: values.encodeResult(verdict.value, "The workflow") };
    } catch (error) {
      cause = error;
    }
    const error = storedFormOf(cause);
    if (verdict.kind === "threw" && journal.hasCancelled && isCancel(cause)) return { state: "cancelled", error };
    return { state: "failed", error, cause, clears: journal.clearable() };
  }

  /** The first verdict stands, except that a misuse outranks the function's own end. */
  #decide(verdict: Verdict): void {
    const kind = this.#verdict?.kind;
    if (kind === undefined || (verdict.kind === "misused" && (kind === "returned" || kind === "threw"))) {
      this.#verdict = verdict;
    }
    this.#stir();
  }

  /** Nothing more is stored. A lost hold or a stop spends none of the turn's attempts. */
  #giveUp(reason: unknown): void {
    const isExpected = reason === holdLost || hasCode(reason, "cancelled");
    if (!isExpected) this.#failure ??= reason;
    this.#verdict = { kind: "given-up" };
    const told = reason === holdLost ? new WirepactError("cancelled", "This process no longer holds the run.") : reason;
    for (const cancellation of this.#running) cancellation.cancel(told);
    this.#stir();
  }

  #stir(): void {
    this.#isStirred = true;
    this.#onStir?.();
  }

  /** Resolves to false if the time passes with nothing happening. */
  #rest(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.#isStirred) return resolve(true);
      const stop = this.#around.held.after(ms, () => resolve(false));
      this.#onStir = () => {
        stop();
        resolve(true);
      };
    });
  }
}

/** A tick that is asked for in a microtask comes after every microtask, however long their chains. */
function microtasksDone(): Promise<void> {
  return new Promise((resolve) => inMicrotask(() => nextTick(resolve)));
}

function isCancel(error: unknown, depth = 10): boolean {
  return hasCode(error, "cancelled") || (depth > 0 && isAnyError(error) && isCancel(error.cause, depth - 1));
}
