import type { InboxRow } from "../../ports/rows.ts";

/** Adds a row that the owner has claimed, and gives it. With no owner, or if the store declines, it claims nothing. */
export type ClaimingWrite = (owner: string | undefined) => Promise<InboxRow | undefined>;

/**
 * The writes that are claiming rows for a worker, outside its exchanges. One that fails may have claimed a row all the
 * same, as an exchange may, so the worker then releases what it does not know. No such write overlaps a release, which
 * would hand back a row that the worker is about to run.
 */
export class DirectClaims {
  /** It is true until a release has succeeded. */
  isReleaseDue = false;
  readonly #wake: () => void;
  #size = 0;
  #onNone: (() => void) | undefined;

  constructor(wake: () => void) {
    this.#wake = wake;
  }

  get size(): number {
    return this.#size;
  }

  /** The write resolves once the worker has its row. */
  async track(write: () => Promise<void>): Promise<void> {
    this.#size++;
    try {
      await write();
    } catch (error) {
      this.isReleaseDue = true;
      this.#wake();
      throw error;
    } finally {
      if (--this.#size === 0) this.#onNone?.();
    }
  }

  async release(release: () => Promise<void>): Promise<void> {
    this.isReleaseDue = true;
    if (this.#size > 0) {
      await new Promise<void>((resolve) => {
        this.#onNone = resolve;
      });
    }
    await release();
    this.isReleaseDue = false;
  }
}
