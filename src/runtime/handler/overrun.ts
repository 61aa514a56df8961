import type { Logger } from "../../flow/logger.ts";
import { onAbort } from "../../flow/shared-signal.ts";
import { overrunMsOf } from "../../transports/port/consumer.ts";

/** A handler that nobody waits for any more. */
export interface Overrun {
  readonly work: readonly unknown[];
  readonly timeoutMs: number | undefined;
  readonly logger: Logger;
  /** What names it in the log. */
  readonly fields: Record<string, unknown>;
}

/**
 * Resolves when the handler has really ended, or the signal aborts. One that never ends must not keep its place for
 * ever, so after a minute, or its `timeoutMs` if that is longer, it is logged and taken to have ended.
 */
export function outwait({ work, timeoutMs = 0, logger, fields }: Overrun, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const waitedMs = overrunMsOf(timeoutMs);
    const end = (): void => {
      clearTimeout(timer);
      stopListening?.();
      resolve();
    };
    const timer = setTimeout(() => {
      logger.warn(
        { ...fields, waitedMs },
        "A handler is still running long after it was told to stop, and others now run beside it. Make it obey ctx.signal.",
      );
      end();
    }, waitedMs);
    // With no signal, nothing would clear the timer when the app stops.
    if (signal === undefined) timer.unref?.();
    const stopListening = signal && onAbort(signal, end);
    if (signal?.aborted) end();
    void Promise.allSettled(work).then(end);
  });
}
