import { type Backoff, backoffMs } from "../../../flow/backoff.ts";
import type { Obstacle } from "./shipment.ts";

const backoff: Backoff = { initialDelayMs: 500, maxDelayMs: 30_000 };

/** The events that the broker refuses for now, and when each is to be tried again. A new owner learns them afresh. */
export class Refusals {
  readonly #byEvent = new Map<string, { readonly obstacle: Obstacle; failures: number; retryAt: number }>();

  get(event: string): Obstacle | undefined {
    return this.#byEvent.get(event)?.obstacle;
  }

  /** Takes in what a shipment has found. An obstacle that came from here is no news. */
  learn(obstacles: ReadonlyMap<string, Obstacle>): void {
    for (const [event, obstacle] of obstacles) {
      const known = this.#byEvent.get(event);
      if (obstacle.isUnroutable || obstacle === known?.obstacle) continue;
      const failures = known?.failures ?? 1;
      this.#byEvent.set(event, { obstacle, failures, retryAt: performance.now() + backoffMs(backoff, failures) });
    }
  }

  /** The events whose time has come. Each is put off again at once, in case its try fails in some other way. */
  takeDue(): string[] {
    const now = performance.now();
    const due = [...this.#byEvent].filter(([, { retryAt }]) => retryAt <= now);
    for (const [, refusal] of due) refusal.retryAt = now + backoffMs(backoff, ++refusal.failures);
    return due.map(([event]) => event);
  }

  lift(event: string): void {
    this.#byEvent.delete(event);
  }
}
