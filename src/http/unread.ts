import { maxTimerMs, wholeNumber } from "../contract/numbers.ts";
import { InFlight } from "../flow/in-flight.ts";
import type { Logger } from "../flow/logger.ts";
import { type Notice, noticeOf } from "../flow/notice.ts";
import { type Ledger, pausedStream, type Reader, type UnreadLimits } from "./reader.ts";

export interface UnreadOptions {
  /** What replies that callers have not read yet may hold together. Default: 256 MiB, or four of the largest. */
  readonly maxUnreadBytes?: number | undefined;
  /** A caller that reads none of its reply for this long is cut off. Default: 60 s. */
  readonly unreadTimeoutMs?: number | undefined;
}

const defaultBytes = 256 * 1024 * 1024;
/** Silence is counted in sweeps, so a blocked event loop makes no reader look stalled. */
const sweepMs = 250;
/** A reply of this size is never dropped, since the error in its place would hold about as much. */
const smallReplyBytes = 16 * 1024;

export function unreadLimitsOf(options: UnreadOptions, maxMessageBytes: number): UnreadLimits {
  const min = 2 * maxMessageBytes;
  const { maxUnreadBytes = Math.max(defaultBytes, 2 * min), unreadTimeoutMs = 60_000 } = options;
  return {
    maxBytes: wholeNumber("maxUnreadBytes", maxUnreadBytes, { min, max: Number.MAX_SAFE_INTEGER }),
    timeoutMs: wholeNumber("unreadTimeoutMs", unreadTimeoutMs, { max: maxTimerMs }),
  };
}

/**
 * Bounds what one server holds of replies that have not been read. At the bound it cuts off readers that have stalled,
 * and if none has, it drops new replies. Small replies and a stream's items are never dropped, so they may pass the
 * bound by a quarter, and then the worst readers are cut off whether or not they have stalled.
 */
export class Unread implements Ledger {
  readonly limits: UnreadLimits;
  readonly #notice: Notice;
  readonly #readers = new InFlight<Reader, true>();
  #bytes = 0;
  #sweeper: NodeJS.Timeout | undefined;

  constructor(limits: UnreadLimits, logger: Logger) {
    this.limits = limits;
    this.#notice = noticeOf(logger);
  }

  /** Makes room for a reply if it can, and otherwise says why not. No reader gets the last quarter to itself. */
  refusalOf(reader: Reader, bytes: number): string | undefined {
    if (bytes <= smallReplyBytes) return undefined;
    const { maxBytes } = this.limits;
    if (reader.bytes + bytes <= 0.75 * maxBytes) {
      if (this.#bytes + bytes > maxBytes) this.#shed(maxBytes - bytes, (other) => other !== reader && other.isStalled);
      if (this.#bytes + bytes <= maxBytes) return undefined;
    }
    this.#notice(`${this.#full()}, so new ones are dropped. Raise it, or send less at once.`);
    return `${this.#full()}, so this one was dropped. The call has run.`;
  }

  /** A reader's bytes have just changed by this many. */
  count(reader: Reader, change: number): void {
    this.#bytes += change;
    if (reader.bytes === 0) this.#readers.delete(reader);
    else if (reader.bytes === change) this.#readers.set(reader, true);
    if (change <= 0) return;
    this.#sweeper ??= setInterval(() => this.#sweep(), sweepMs).unref();
    if (this.#bytes > 1.25 * this.limits.maxBytes) this.#shed(this.limits.maxBytes, () => true);
  }

  /** Cuts off one large reply that stays behind while its connection goes on. The result ends the watch. */
  watchReply(bytes: number, isPassed: () => boolean, cutOff: () => void): (() => void) | undefined {
    if (bytes <= smallReplyBytes) return undefined;
    const { timeoutMs } = this.limits;
    const check = (): void => {
      if (!isPassed()) return;
      clearInterval(timer);
      this.#notice(`A caller left one reply unread for ten times unreadTimeoutMs, ${timeoutMs}, so it was cancelled.`);
      cutOff();
    };
    const timer = setInterval(check, Math.min(pausedStream.timeouts * timeoutMs, maxTimerMs)).unref();
    return () => clearInterval(timer);
  }

  #shed(downToBytes: number, mayGo: (reader: Reader) => boolean): void {
    const readers = this.#readers.keys().filter(mayGo);
    for (const reader of readers.sort((one, other) => other.burden - one.burden)) {
      if (this.#bytes <= downToBytes) return;
      this.#notice(`${this.#full()}, so the slowest readers are cut off. Raise it, or have callers read sooner.`);
      reader.cutOff();
    }
  }

  #sweep(): void {
    if (this.#readers.size === 0) {
      clearInterval(this.#sweeper);
      this.#sweeper = undefined;
    }
    const { timeoutMs } = this.limits;
    for (const reader of this.#readers.keys()) {
      reader.age(sweepMs);
      if (!reader.hasOutstayed(timeoutMs)) continue;
      this.#notice(
        `A caller stopped reading its reply, and was cut off by the server's unreadTimeoutMs, ${timeoutMs}.`,
      );
      reader.cutOff();
    }
  }

  #full(): string {
    return `Replies that have not been read fill the server's maxUnreadBytes, ${this.limits.maxBytes}`;
  }
}
