import { hasCode } from "../contract/errors.ts";
import { type Backoff, backoffMs } from "./backoff.ts";
import type { Logger } from "./logger.ts";
import { pause, Wakeup } from "./waiting.ts";

/** Causes that waiting does not cure. */
const refusals = ["unauthenticated", "permission_denied", "invalid_config", "malformed"] as const;

/**
 * Logs a dependency's failure once, and its recovery once, however many callers and retries notice them. Each kind of
 * refusal in between is logged once too, since someone must act on it.
 */
export class Outage {
  readonly #subject: string;
  readonly #logger: Logger;
  readonly #failing = new Set<unknown>();
  readonly #logged = new Set<string | undefined>();

  constructor(subject: string, logger: Logger) {
    this.#subject = subject;
    this.#logger = logger;
  }

  failed(witness: unknown, error: unknown): void {
    const isFirst = this.#failing.size === 0;
    if (isFirst) this.#logged.clear();
    const refusal = refusals.find((code) => hasCode(error, code));
    if (isFirst || (refusal !== undefined && !this.#logged.has(refusal))) {
      this.#logger.warn({ err: error }, `${this.#subject} is failing; retrying.`);
    }
    this.#logged.add(refusal);
    this.#failing.add(witness);
  }

  recovered(witness: unknown): void {
    if (this.#failing.delete(witness) && this.#failing.size === 0) this.#logger.info({}, `${this.#subject} is back.`);
  }
}

export interface LoopOptions {
  /** Does one round of work. Resolves to how long to rest unless woken; 0 goes again at once. */
  readonly step: (stopping: AbortSignal) => Promise<number>;
  readonly outage: Outage;
}

/** The waits between tries of a dependency that is failing. */
export const outageBackoff: Backoff = { initialDelayMs: 50, maxDelayMs: 1000 };

/** Background work that starts at once, never overlaps itself, and backs off instead of dying when it throws. */
export class Loop {
  readonly #wakeup = new Wakeup();
  readonly #stopping = new AbortController();
  readonly #ended: Promise<void>;

  constructor(options: LoopOptions) {
    // The first step waits for a microtask, so that it can use the fields of an owner still being constructed.
    this.#ended = Promise.resolve().then(() => this.#run(options));
  }

  /** Cuts a rest short. It does not cut a backoff short, so wakes cannot make a failing loop spin. */
  wake(): void {
    this.#wakeup.wake();
  }

  /** Aborts the step's signal, and resolves when the step in progress has ended. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#ended;
  }

  async #run({ step, outage }: LoopOptions): Promise<void> {
    const { signal } = this.#stopping;
    let failures = 0;
    while (!signal.aborted) {
      try {
        const restMs = await step(signal);
        if (failures > 0) outage.recovered(this);
        failures = 0;
        if (restMs > 0) await this.#wakeup.wait(restMs, signal);
      } catch (error) {
        if (signal.aborted) return;
        outage.failed(this, error);
        await pause(backoffMs(outageBackoff, ++failures), signal);
      }
    }
  }
}
