import { setImmediate } from "../../../flow/real-time.ts";

const callsPerTurn = 32;

/**
 * HTTP/2 writes at the end of a turn of the event loop, so a server that answered a whole burst at once and its client
 * would each be idle while the other worked. Past a turn's first calls, the rest wait for the next turn.
 */
export class TurnLimit {
  #started = 0;
  #waiting: (() => void)[] = [];

  /** A batch fills a turn. Work starts in the order in which it came. */
  run(work: () => void, isBatch: boolean): void {
    if (this.#started === 0) setImmediate(this.#nextTurn);
    if (this.#started >= callsPerTurn) this.#waiting.push(work);
    else {
      this.#started += isBatch ? callsPerTurn : 1;
      work();
    }
  }

  readonly #nextTurn = (): void => {
    this.#started = 0;
    for (const work of this.#waiting.splice(0)) work();
  };
}
