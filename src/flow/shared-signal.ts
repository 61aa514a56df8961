import { WirepactError } from "../contract/errors.ts";

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/** It runs before anything is sent: a wrong signal would otherwise fail work that then goes ahead. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined || typeof signal?.addEventListener === "function") return;
  throw new WirepactError(
    "invalid_argument",
    "signal is not an AbortSignal. For an AbortController, give its .signal.",
  );
}

/**
 * Listens for an abort, and returns what stops listening. However many calls share a signal, it gets one listener:
 * Node warns of a leak from the eleventh.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? new Set();
  listenersOf.set(signal, listeners);
  if (listeners.size === 0) signal.addEventListener("abort", tellAll);
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener("abort", tellAll);
  };
}

function tellAll(this: AbortSignal): void {
  for (const listener of listenersOf.get(this) ?? []) listener();
}
