import type { Body } from "../../codec/codec.ts";
import type { ItemSource } from "../port/calls.ts";

/** The items of a stream that have arrived and are still to be read, and after them its end. */
export class ItemQueue implements ItemSource {
  readonly #items: Body[] = [];
  #hasNews = false;
  #ending: { readonly error: unknown } | undefined;
  #wake: (() => void) | undefined;

  get isEnded(): boolean {
    return this.#ending !== undefined;
  }

  /** With no items, it tells the reader that the stream is open. */
  push(items: readonly Body[]): void {
    for (const item of items) this.#items.push(item);
    this.#hasNews = true;
    this.#wake?.();
  }

  /** Only the first call counts. */
  end(error?: unknown): void {
    this.#ending ??= { error };
    this.#wake?.();
  }

  async read(maxItems = Number.POSITIVE_INFINITY): Promise<readonly Body[] | undefined> {
    if (!this.#hasNews && !this.isEnded) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    if (this.#hasNews) {
      this.#hasNews = this.#items.length > maxItems;
      return this.#items.splice(0, maxItems);
    }
    if (this.#ending?.error !== undefined) throw this.#ending.error;
    return undefined;
  }
}
