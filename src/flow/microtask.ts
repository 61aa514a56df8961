const resolved = Promise.resolve();

/** Does what `queueMicrotask` does, which Jest's fake timers hold back. */
export function inMicrotask(work: () => void): void {
  void resolved.then(work);
}
