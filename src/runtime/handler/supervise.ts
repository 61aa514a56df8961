import type { Cancellation } from "../../flow/cancellation.ts";

/** What each way of ending means. Exactly one is called, and none may throw. */
export interface Endings<Value, Result> {
  done(value: Value): Result;
  failed(error: unknown): Result;
  /** Asked when the time is up: how much longer the work gets, for waits that do not count. */
  graceMs?(): number;
  /** The error that the work is cancelled with. */
  timeoutError(): unknown;
  timedOut(error: unknown): Result;
  cancelled(reason: unknown): Result;
}

/** Waits for work until it settles, is cancelled or runs out of time. Work that ends later is ignored. */
export function supervise<Value, Result>(
  work: PromiseLike<Value>,
  cancellation: Cancellation,
  timeoutMs: number | undefined,
  endings: Endings<Value, Result | Promise<Result>>,
): Promise<Result> {
  return new Promise((resolve) => {
    let isOver = false;
    const isFirst = (): boolean => {
      if (isOver) return false;
      isOver = true;
      clearTimeout(timer);
      // A transport keeps the cancellation until its reply has been read, and must not keep the result with it.
      cancellation.offCancel(onCancel);
      return true;
    };
    const expire = (): void => {
      const graceMs = endings.graceMs?.() ?? 0;
      if (graceMs > 0) {
        timer = setTimeout(expire, Math.ceil(graceMs));
        return;
      }
      const error = endings.timeoutError();
      if (isFirst()) resolve(endings.timedOut(error));
      cancellation.cancel(error);
    };
    let timer = timeoutMs === undefined ? undefined : setTimeout(expire, Math.ceil(timeoutMs));
    const onCancel = (reason: unknown): unknown => isFirst() && resolve(endings.cancelled(reason));
    cancellation.onCancel(onCancel);
    work.then(
      (value) => isFirst() && resolve(endings.done(value)),
      (error) => isFirst() && resolve(endings.failed(error)),
    );
  });
}
