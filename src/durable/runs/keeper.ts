import { isTurnName } from "../../contract/event.ts";
import type { Logger } from "../../flow/logger.ts";
import { Loop } from "../../flow/loop.ts";
import type { Attempt } from "../../transports/port/consumer.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Encoded, HeldRun, RunKeeper, RunKey, RunRecord, Started } from "../../transports/port/runs.ts";
import type { Worker } from "../inbox/worker.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import type { Held, Lane } from "../ports/rows.ts";
import type { Runs } from "../ports/runs.ts";
import { CatchingUp } from "./catching-up.ts";
import { FirstTurns } from "./first-turns.ts";
import { holdRun } from "./held-run.ts";
import { newRunOf, settlingOf } from "./messages.ts";
import { persist } from "./persist.ts";

/** Keeps workflows' runs in the store. */
export class DurableRuns implements RunKeeper {
  readonly #pipeline: () => Pipeline;
  readonly #catchingUp = new Map<string, CatchingUp>();
  readonly #firstTurns: FirstTurns;
  #upkeep: Loop | undefined;
  #isDraining = false;

  constructor(pipeline: () => Pipeline, workerOf: (lane: Lane) => Worker | undefined) {
    this.#pipeline = pipeline;
    this.#firstTurns = new FirstTurns(workerOf);
  }

  /** An app with no workflow has no upkeep for them. */
  listen(lanes: readonly Lane[]): void {
    const pipeline = this.#pipeline();
    for (const { group } of lanes.filter(({ event }) => isTurnName(event))) {
      const feeding = lanes.filter((lane) => lane.group === group && !isTurnName(lane.event));
      this.#catchingUp.set(group, new CatchingUp(pipeline.store, feeding, () => this.#isDraining));
      this.#upkeep ??= new Loop({ step: () => forget(pipeline), outage: pipeline.outage });
    }
  }

  drain(): void {
    this.#isDraining = true;
    void this.#upkeep?.stop();
  }

  start(run: RunKey, attempt: Attempt): Promise<Started> {
    const held = attempt.claim as Held;
    const started = newRunOf(run, held.row, attempt.message, settlingOf(held));
    return this.#persist(attempt, (runs) => this.#firstTurns.start(runs, this.#pipeline().app, started, held));
  }

  deliver(run: RunKey, attempt: Attempt, data: Encoded, keepMs: number): Promise<boolean> {
    const { origin, event, id } = (attempt.claim as Held).row;
    const kept = { receipt: `${id}\t${origin}\t${event}`, event, data };
    return this.#persist(attempt, (runs) => runs.deliver(run, kept, keepMs));
  }

  hold(run: RunKey, attempt: Attempt): Promise<HeldRun | undefined> {
    const held = attempt.claim as Held;
    return holdRun({
      pipeline: this.#pipeline(),
      run,
      messageId: attempt.message.headers[headerNames.run] ?? "",
      held,
      taken: this.#firstTurns.take(held.row),
      cancellation: attempt.cancellation,
      catchingUp: this.#catchingUp.get(run.workflow) as CatchingUp,
      isDraining: () => this.#isDraining,
    });
  }

  cancel(run: RunKey): Promise<boolean> {
    return this.#pipeline().store.runs.cancel(run);
  }

  get(run: RunKey): Promise<RunRecord | undefined> {
    return this.#pipeline().store.runs.get(run);
  }

  #persist<Result>({ cancellation }: Attempt, write: (runs: Runs) => Promise<Result>): Promise<Result> {
    const pipeline = this.#pipeline();
    return persist({ pipeline, cancellation }, () => write(pipeline.store.runs));
  }
}

async function forget({ store, logger }: Pipeline): Promise<number> {
  const { hasMore, unclaimed } = await store.runs.forget();
  for (const event of unclaimed) logUnclaimed(logger, event);
  return hasMore ? 1 : idleMs;
}

export function logUnclaimed(logger: Logger, { workflow, id, event }: RunKey & { readonly event: string }): void {
  logger.warn(
    { workflow, runId: id, event },
    "An awaited event was dropped, since no run with its id started within keepEventsMs. Check the id that on() gives.",
  );
}
