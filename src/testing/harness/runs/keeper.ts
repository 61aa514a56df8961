import { setImmediate } from "node:timers/promises";
import { appStopping } from "../../../contract/errors.ts";
import { isTurnName } from "../../../contract/event.ts";
import { logUnclaimed } from "../../../durable/runs/keeper.ts";
import { realPause } from "../../../flow/real-time.ts";
import { type Attempt, type Consumer, handled, type Outcome, retryDelayMs } from "../../../transports/port/consumer.ts";
import { headerNames } from "../../../transports/port/message.ts";
import type {
  Encoded,
  HeldRun,
  RunKeeper,
  RunKey,
  RunNews,
  RunRecord,
  Started,
  StepTransaction,
} from "../../../transports/port/runs.ts";
import type { Plan } from "../../../transports/port/transport.ts";
import type { CommitMarkers } from "../commit-markers.ts";
import type { Sent } from "../delivery.ts";
import type { Exchange } from "../exchange.ts";
import { type TransactingStore, transactOn } from "../transacting.ts";
import type { RunBook } from "./book.ts";
import { Course } from "./course.ts";
import type { KeptRun } from "./kept-run.ts";

interface Shared {
  readonly exchange: Exchange;
  readonly store: TransactingStore;
  readonly runs: RunBook;
  readonly commits: ReadonlySet<CommitMarkers>;
  readonly replays: boolean;
}

/** One pass through a workflow's function. It is the claim of a turn's attempt, and the token of its hold. */
interface Pass {
  run?: KeptRun;
  hasAdvanced: boolean;
}

/** A unit test does not wait out a step that ignores its signal. */
const overrunMs = 250;
/** A timer of 1 ms may fire within the same millisecond. */
const newTimeMs = 2;

/** Keeps the runs of one started app's workflows. */
export class HarnessRuns implements RunKeeper {
  readonly #plan: Plan;
  readonly #shared: Shared;
  /** They end with the app, since the next may have other code. */
  readonly #courses = new WeakMap<KeptRun, Course>();
  #isDraining = false;

  constructor(plan: Plan, shared: Shared) {
    this.#plan = plan;
    this.#shared = shared;
  }

  drain(): void {
    this.#isDraining = true;
  }

  /** Makes a turn's replays part of its one attempt, so that they count against no limit. */
  wrap(consumer: Consumer): Consumer {
    if (!isTurnName(consumer.channel)) return consumer;
    return { ...consumer, attempt: (attempt) => this.#turn(consumer, attempt) };
  }

  async start(key: RunKey, { claim }: Attempt): Promise<Started> {
    return this.#shared.runs.start(this.#plan.app, key, claim as Sent);
  }

  async deliver(key: RunKey, { claim, message }: Attempt, data: Encoded, keepMs: number): Promise<boolean> {
    const { app, logger } = this.#plan;
    const event = message.channel;
    const kept = { receipt: JSON.stringify([message.id, (claim as Sent).origin, event]), event, data };
    return this.#shared.runs.deliver(app, key, kept, keepMs, () => logUnclaimed(logger, { ...key, event }));
  }

  async hold(key: RunKey, { claim, message }: Attempt): Promise<HeldRun | undefined> {
    const { exchange, runs, replays } = this.#shared;
    const run = runs.find(this.#plan.app, key);
    // A turn that was cut short may have left a transaction committing.
    await run?.transacted;
    if (!run?.isLive || run.facts.messageId !== message.headers[headerNames.run]) return undefined;
    const pass = Object.assign(claim as Pass, { run });
    [run.state, run.holder] = ["running", pass];
    const course = this.#courses.get(run) ?? new Course();
    this.#courses.set(run, course);
    return {
      ...{ ...run.news, steps: run.steps, overrunMs },
      identity: JSON.stringify([this.#plan.app, run.facts.messageId, run.facts.source]),
      replaying: replays ? course.pass() : undefined,
      isDraining: () => this.#isDraining,
      now: () => exchange.time,
      // The harness's clock stands still while a turn runs, so what the turn waits for takes real time.
      after(ms, callback) {
        const timer = setTimeout(callback, ms);
        return () => clearTimeout(timer);
      },
      record: async (change) => {
        pass.hasAdvanced ||= change.steps.length > 0;
        // A failed run goes on without its failed steps, or with mended code.
        if (change.ending !== undefined) this.#courses.delete(run);
        return run.record(pass, change);
      },
      transact: (job) => {
        const ending = this.#transact(run, pass, job);
        run.transacted = Promise.allSettled([run.transacted, ending]).then(() => {});
        return ending;
      },
      catchUp: () => this.#catchUp(key),
    };
  }

  async cancel(key: RunKey): Promise<boolean> {
    return this.#shared.runs.find(this.#plan.app, key)?.cancel() ?? false;
  }

  async get(key: RunKey): Promise<RunRecord | undefined> {
    return this.#shared.runs.find(this.#plan.app, key)?.read();
  }

  async #turn(consumer: Consumer, attempt: Attempt): Promise<Outcome> {
    for (;;) {
      const pass: Pass = { hasAdvanced: false };
      const outcome = await consumer.attempt({ ...attempt, claim: pass });
      // The next app takes the run over without the clock being moved.
      if (outcome.kind === "failed" && outcome.isSnooze && this.#isDraining) return { ...outcome, retryAfterMs: 0 };
      if (outcome.kind === "failed" && retryDelayMs(outcome, attempt.number, consumer.retry) === undefined) {
        const hasFailed = await consumer.abandon?.({ ...attempt, claim: pass }, outcome.reason).catch(() => false);
        if (hasFailed) return handled;
      }
      if (outcome.kind !== "handled" || !pass.hasAdvanced || pass.run?.holder !== pass) return outcome;
      if (this.#courses.get(pass.run)?.wantsNewTime) await realPause(newTimeMs);
      if (attempt.cancellation.isCancelled) return { kind: "interrupted" };
    }
  }

  async #transact(run: KeptRun, pass: Pass, job: StepTransaction): Promise<RunNews | undefined> {
    if (run.holder !== pass) return undefined;
    await transactOn(this.#shared.store, job);
    pass.hasAdvanced = true;
    return run.record(pass, { steps: [job.record()] });
  }

  async #catchUp({ workflow }: RunKey): Promise<void> {
    const { commits, exchange } = this.#shared;
    await Promise.all([...commits].map((app) => app.check()));
    while (exchange.isFeeding(`${this.#plan.app}.${workflow}`)) {
      if (this.#isDraining) throw appStopping();
      await setImmediate();
    }
  }
}
