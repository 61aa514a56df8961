/** Hot paths stay synchronous for as long as the user's code does. */
export type MaybePromise<T> = T | PromiseLike<T>;

/** Work that finished at once returns this, so that a hot path can tell by identity and need not wait for it. */
export const done: Promise<void> = Promise.resolve();

export function isThenable<T>(value: MaybePromise<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | undefined)?.then === "function";
}

/**
 * Makes a promise of a thenable, in the current async context. A query builder runs each time that its `then` is called,
 * and that `then` may throw or return nothing, so only the promise is passed on.
 */
export function started<T>(value: MaybePromise<T>): T | Promise<T> {
  return isThenable(value) ? Promise.resolve(value) : value;
}

/** Goes on with a value: at once if it is there, and later if it is a promise. */
export function andThen<T, U>(value: MaybePromise<T>, next: (value: T) => MaybePromise<U>): MaybePromise<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : started(next(value));
}

/** `andThen` for hot paths: `next` is given its state, so it need not be a new closure. */
export function step<T, State, U>(
  value: MaybePromise<T>,
  next: (value: T, state: State) => MaybePromise<U>,
  state: State,
): MaybePromise<U> {
  return isThenable(value) ? later(value, next, state) : started(next(value, state));
}

function later<T, State, U>(
  value: PromiseLike<T>,
  next: (value: T, state: State) => MaybePromise<U>,
  state: State,
): Promise<U> {
  return Promise.resolve(value).then((ready) => next(ready, state));
}

export function isAsyncFunction(callback: unknown): boolean {
  return Object.prototype.toString.call(callback) === "[object AsyncFunction]";
}

/** Runs some work, and hands its error to `rescue`, whether it throws or rejects. */
export function recover<T, U>(
  work: () => MaybePromise<T>,
  rescue: (error: unknown) => MaybePromise<U>,
): MaybePromise<T | U> {
  try {
    const result = work();
    return isThenable(result) ? Promise.resolve(result).catch(rescue) : result;
  } catch (error) {
    return rescue(error);
  }
}
