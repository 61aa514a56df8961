import { performance, realPause } from "./real-time.ts";

/** The event loop's utilization is taken over at least this long, so that one burst does not count as load. */
const windowMs = 100;
/** Rests begin at the first utilization, grow slowly at first, and have their whole length from the second. */
const [busy, saturated] = [0.8, 0.92];
/** A whole rest is this many times the round before it, which leaves the rounds a small share of the time. */
const restPerRound = 10;
const maxRestMs = 40;

/**
 * Spaces the rounds of a stage whose every round has a fixed cost, but only while the process is busy. The time
 * that larger batches save then goes to other work. A process that has time to spare never rests, and one whose callers
 * all wait for the stage has time to spare.
 */
export class Pace {
  #mark = performance.eventLoopUtilization();
  #utilization = 0;
  #restUntil = 0;

  /** Notes a round that began at `startedAt`, by `performance.now()`, and that a rest would have made larger. */
  note(startedAt: number): void {
    const { idle, active, utilization } = performance.eventLoopUtilization(this.#mark);
    if (idle + active >= windowMs) {
      this.#mark = performance.eventLoopUtilization();
      this.#utilization = utilization;
    }
    const pressure = Math.min(1, Math.max(0, this.#utilization - busy) / (saturated - busy)) ** 2;
    const now = performance.now();
    this.#restUntil = now + pressure * Math.min(maxRestMs, (now - startedAt) * restPerRound);
  }

  /** Waits for what is left of the last round's rest. */
  async rest(signal?: AbortSignal): Promise<void> {
    const leftMs = this.#restUntil - performance.now();
    if (leftMs >= 1) await realPause(leftMs, signal);
  }
}
