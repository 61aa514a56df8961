import { brand } from "../contract/kinds.ts";

/** An AbortController for hot paths: the real signal, which costs microseconds, is made only if someone asks. */
export class Cancellation {
  #isCancelled = false;
  #reason: unknown;
  #controller: AbortController | undefined;
  #listeners: ((reason: unknown) => void)[] | undefined;

  get isCancelled(): boolean {
    return this.#isCancelled;
  }

  get reason(): unknown {
    return this.#reason;
  }

  get signal(): AbortSignal {
    if (this.#controller === undefined) {
      this.#controller = new AbortController();
      if (this.#isCancelled) this.#controller.abort(this.#reason);
    }
    return this.#controller.signal;
  }

  /** Calls the listener once, at once if cancellation has already happened. */
  onCancel(listener: (reason: unknown) => void): void {
    if (this.#isCancelled) listener(this.#reason);
    else if (this.#listeners === undefined) this.#listeners = [listener];
    else this.#listeners.push(listener);
  }

  /** Withdraws a listener, and so frees what it refers to. */
  offCancel(listener: (reason: unknown) => void): void {
    const listeners = this.#isCancelled ? undefined : this.#listeners;
    if (listeners?.at(-1) === listener) listeners.pop();
    else if (listeners !== undefined) this.#listeners = listeners.filter((other) => other !== listener);
  }

  cancel(reason: unknown): void {
    if (this.#isCancelled) return;
    this.#isCancelled = true;
    this.#reason = reason;
    this.#controller?.abort(reason);
    for (const listener of this.#listeners ?? []) listener(reason);
    this.#listeners = undefined;
  }
}

export const isCancellation = brand("Cancellation", Cancellation);
