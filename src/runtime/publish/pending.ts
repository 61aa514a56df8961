import { WirepactError } from "../../contract/errors.ts";
import { isBytes } from "../../contract/kinds.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import type { Message } from "../../transports/port/message.ts";

/** The promises, timer and other objects of a publish that waits, and those of each message. */
const overheadBytes = { publish: 1024, message: 256 };

/** Bounds one publisher's unsettled publishes. Waiting slows only a caller that awaits, so any other is refused. */
export class Pending {
  readonly #subject: string;
  readonly #maxBytes: number;
  #bytes = 0;

  constructor(subject: string, maxBytes: number = 256 * 1024 * 1024) {
    this.#subject = subject;
    this.#maxBytes = wholeNumber("maxPendingBytes", maxBytes, { max: Number.MAX_SAFE_INTEGER });
  }

  /** A publish that finds any room goes in whole, however large it is. */
  checkRoom(): void {
    if (this.#bytes >= this.#maxBytes) {
      throw new WirepactError(
        "unavailable",
        `${this.#subject} was not published: unfinished publishes fill its publisher's maxPendingBytes, ` +
          `${this.#maxBytes}. Await them before publishing more.`,
      );
    }
  }

  /** Counts the messages until they are written, and then resolves to the result. */
  hold<T>(messages: readonly Message[], written: PromiseLike<void>, result: T): Promise<T> {
    let bytes = overheadBytes.publish;
    for (const { body } of messages) {
      // A value that is passed by reference has no size.
      const isEncoded = typeof body === "string" || isBytes(body);
      bytes += overheadBytes.message + (isEncoded ? body.length : 0);
    }
    this.#bytes += bytes;
    // `finally` would make three more promises.
    return Promise.resolve(written).then(
      () => {
        this.#bytes -= bytes;
        return result;
      },
      (error: unknown) => {
        this.#bytes -= bytes;
        throw error;
      },
    );
  }
}
