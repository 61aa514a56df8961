import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "./limits.ts";
import { runs } from "./runs.ts";
import { slots } from "./slots.ts";
import { ticks } from "./ticks.ts";
import type { Work, Workplace } from "./work.ts";

/** Declares every job, and runs their loads. */
export class Jobs {
  readonly #place: Workplace;
  readonly #works: readonly Work[];
  readonly #ending = new AbortController();
  #loads: Promise<void>[] = [];
  #isStopped = false;
  #finishing: Promise<void> | undefined;

  constructor(place: Workplace) {
    this.#place = place;
    this.#works = [ticks, slots, limits, runs].map((declare) => declare(place));
  }

  start(): void {
    this.#loads = this.#works.flatMap(({ load }) => (load === undefined ? [] : this.#repeat(load)));
  }

  onLog(message: string): void {
    for (const work of this.#works) work.onLog?.(message);
  }

  /** Ends the load of the whole run, and not only of this process. */
  finish(): void {
    this.#finishing ??= this.#endLoads().then(async () => {
      for (const { finish } of this.#works) {
        while (finish !== undefined && !this.#isStopped && !(await succeeds(finish))) await sleep(100);
      }
    });
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all([this.#endLoads(), this.#finishing]);
  }

  async #endLoads(): Promise<void> {
    this.#ending.abort();
    await Promise.all(this.#loads);
  }

  async #repeat({ everyMs, step }: NonNullable<Work["load"]>): Promise<void> {
    const { random, settings } = this.#place;
    const { signal } = this.#ending;
    const pause = (): Promise<void> =>
      sleep((2 * random.fraction() * everyMs) / settings.jobPace, undefined, { signal });
    while (await succeeds(pause)) await succeeds(step);
  }
}

function succeeds(act: () => Promise<unknown>): Promise<boolean> {
  return act().then(
    () => true,
    () => false,
  );
}
