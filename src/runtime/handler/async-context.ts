import { AsyncResource } from "node:async_hooks";

/** Makes a place to run code later in the async context of now. What that code does to its context stays there. */
export function currentAsyncContext(): AsyncResource {
  return new AsyncResource("Wirepact", options);
}

const options = { requireManualDestroy: true };

/*
 * Node has no public way to leave every AsyncLocalStorage, only to go back to an earlier context. The earliest that we
 * have is that of this module's loading, which a framework that loads routes lazily does within somebody's request. So
 * the stores that Node copied to this resource of ours are removed. A test fails if Node comes to keep them elsewhere.
 */
const blank = currentAsyncContext();
for (const key of Object.getOwnPropertySymbols(blank)) {
  if (key.description === "kResourceStore" || key.description === "context_frame") Reflect.set(blank, key, undefined);
}

/** Runs work where every AsyncLocalStorage is empty. Each run has a context of its own, as `enterWith` writes to it. */
export function inCleanContext<Args extends unknown[], Result>(work: (...args: Args) => Result, ...args: Args): Result {
  return blank.runInAsyncScope(currentAsyncContext).runInAsyncScope(work, undefined, ...args);
}

/** The same, but the work begins with what each AsyncLocalStorage holds now. */
export function inCopiedContext<Args extends unknown[], Result>(
  work: (...args: Args) => Result,
  ...args: Args
): Result {
  return currentAsyncContext().runInAsyncScope(work, undefined, ...args);
}
