import { setTimeout as sleep } from "node:timers/promises";

/*
 * A user's test may fake the global timers. Timeouts, delays and retries follow them, so that the test can move time.
 * A wait that only lets other work go first must not, or everything hangs. It uses Node's own modules, which stay real.
 */
export { performance } from "node:perf_hooks";
export { clearImmediate, clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } from "node:timers";

/** A `pause` that fake timers do not hold. It never rejects. */
export function realPause(ms: number, signal?: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}
