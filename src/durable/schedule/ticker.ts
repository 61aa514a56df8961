import { Loop } from "../../flow/loop.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Schedule, Tick } from "../../transports/port/schedule.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import type { Outgoing } from "../ports/rows.ts";
import { Scheduler } from "./scheduler.ts";

/** Runs a process's schedules on its store, in real time. One read a second serves them all while none is due. */
export class Ticker {
  readonly #pipeline: Pipeline;
  readonly #scheduler: Scheduler;
  #loop: Loop | undefined;
  #isStopped = false;

  constructor(
    pipeline: Pipeline,
    schedules: readonly Schedule[],
    owner: () => string,
    outgoing: (tick: Tick) => Outgoing[],
  ) {
    const { store, logger, outage } = pipeline;
    this.#pipeline = pipeline;
    this.#scheduler = new Scheduler(schedules, {
      store: { ...store.schedules, advance: (row, ticks) => store.schedules.advance(row, ticks.flatMap(outgoing)) },
      logger,
      owner,
      leaseMs: pipeline.settings.leaseMs,
      onFiring: (firing, schedule) =>
        void firing.then(
          () => {
            outage.recovered(schedule);
            this.#loop?.wake();
          },
          (error: unknown) => outage.failed(schedule, error),
        ),
    });
  }

  /** Resolves once the schedules are stored. */
  async start(): Promise<void> {
    const step = async (): Promise<number> => Math.min(idleMs, await this.#scheduler.look());
    await step();
    if (!this.#isStopped) this.#loop = new Loop({ step, outage: this.#pipeline.outage });
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#isStopped = true;
    if (this.#loop !== undefined) await finishesBefore(this.#loop.stop(), deadline);
    await this.#scheduler.stop(deadline);
  }
}
