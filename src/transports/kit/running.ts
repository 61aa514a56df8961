import { Cancellation } from "../../flow/cancellation.ts";
import { InFlight } from "../../flow/in-flight.ts";
import { finishesBefore } from "../../flow/waiting.ts";

/** The handlers that a transport has running, so that a drain can wait for them and then interrupt them. */
export class Running {
  readonly #cancellations = new InFlight<Cancellation, Cancellation>();

  get size(): number {
    return this.#cancellations.size;
  }

  begin(cancellation: Cancellation = new Cancellation()): Cancellation {
    this.#cancellations.set(cancellation, cancellation);
    return cancellation;
  }

  end(cancellation: Cancellation): void {
    this.#cancellations.delete(cancellation);
  }

  idle(): Promise<void> {
    return this.#cancellations.emptied();
  }

  interrupt(reason: unknown): void {
    for (const cancellation of this.#cancellations.values()) cancellation.cancel(reason);
  }

  /** Resolves when none is running: by itself, or by being interrupted at the deadline. */
  async drain(deadline: AbortSignal): Promise<void> {
    if (await finishesBefore(this.idle(), deadline)) return;
    this.interrupt(deadline.reason);
    await this.idle();
  }
}
