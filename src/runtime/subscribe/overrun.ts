import type { Cancellation } from "../../flow/cancellation.ts";

const minOverrunMs = 60_000;

/** How long a handler that is past its timeout is waited for. */
export function overrunMs(timeoutMs: number): number {
  return Math.max(minOverrunMs, timeoutMs);
}

/**
 * Waits for a handler that has timed out, so that neither its retry nor its key's next message runs beside it.
 * Resolves to false if it is still running when the wait is over, and to true once it ends or is interrupted.
 */
export function outwait(work: Promise<unknown>, interruption: Cancellation, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    const end = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    interruption.onCancel(end);
    work.then(end, end);
  });
}
