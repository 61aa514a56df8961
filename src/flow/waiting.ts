import { maxTimerMs } from "../contract/numbers.ts";
import { onAbort } from "./shared-signal.ts";

/** Resolves after the given time, or as soon as the signal aborts. It never rejects. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Wakeup().wait(ms, signal);
}

/** Waits for some work, but no longer than until the signal aborts, or `ms`. Resolves to whether the work finished. */
export function finishesBefore(work: Promise<unknown>, signal: AbortSignal, ms?: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const end = (hasFinished: boolean): void => {
      clearTimeout(timer);
      stopListening();
      resolve(hasFinished);
    };
    const timer = ms === undefined ? undefined : setTimeout(end, ms, false);
    const stopListening = onAbort(signal, () => end(false));
    if (signal.aborted) end(false);
    const fail = (error: unknown): void => {
      reject(error);
      // After a rejection, `end` only frees the timer and the listener.
      end(false);
    };
    work.then(() => end(true), fail);
  });
}

/** Waits for a closing step until the deadline, and 250 ms more, as a stop may reach it late. It never rejects. */
export async function farewell(work: Promise<unknown>, deadline: AbortSignal): Promise<void> {
  const ended = work.catch(() => {});
  if (!(await finishesBefore(ended, deadline))) await finishesBefore(ended, AbortSignal.timeout(250));
}

/** Lets one waiter sleep until there is work. A wake that comes while it is busy ends its next wait at once. */
export class Wakeup {
  #isPending = false;
  #release: (() => void) | undefined;

  wake(): void {
    if (this.#release === undefined) this.#isPending = true;
    else this.#release();
  }

  /** Resolves on a wake, after the given time, or when the signal aborts. It never rejects. */
  wait(ms: number, signal?: AbortSignal): Promise<void> {
    if (this.#isPending || signal?.aborted) {
      this.#isPending = false;
      return Promise.resolve();
    }
    return new Promise((resolve) => {
      const release = (): void => {
        this.#release = undefined;
        clearTimeout(timer);
        stopListening?.();
        resolve();
      };
      const timer = setTimeout(release, Math.min(ms, maxTimerMs));
      const stopListening = signal && onAbort(signal, release);
      this.#release = release;
    });
  }
}
