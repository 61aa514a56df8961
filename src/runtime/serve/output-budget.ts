import type { Body } from "../../codec/codec.ts";
import { setImmediate } from "../../flow/real-time.ts";

const bytesPerTurn = 32 * 1024 * 1024;
/** Shorter bodies are not counted, so most calls pay nothing. */
const leastBytes = 16 * 1024;

/**
 * Handlers that end together, as when they await one promise, would all have their outputs encoded before a transport
 * saw the first and could refuse it. So past a turn's share, the rest wait for the next turn.
 */
export class OutputBudget {
  #bytes = 0;
  #nextTurn: Promise<void> | undefined;

  /** What to wait for before encoding, if this turn's share is spent. */
  get wait(): Promise<void> | undefined {
    return this.#bytes < bytesPerTurn ? undefined : this.#nextTurn;
  }

  count(body: Body): void {
    if (body.length < leastBytes) return;
    this.#bytes += body.length;
    this.#nextTurn ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
      this.#bytes = 0;
      this.#nextTurn = undefined;
    });
  }
}
