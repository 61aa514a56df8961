import { plainOutgoing, seal } from "../../durable/outbox/envelope.ts";
import type { AppStore } from "../../durable/ports/store.ts";
import { newId } from "../../flow/ids.ts";

/**
 * Learns which of one app's transactions committed. Each publish leaves a marker in the real store's outbox, which is
 * there afterwards only if its transaction was kept.
 */
export class CommitMarkers {
  readonly #app: string;
  readonly #store: AppStore;
  readonly #waiting = new Map<string, () => void>();
  #checking: Promise<boolean> = Promise.resolve(false);

  constructor(app: string, store: AppStore) {
    this.#app = app;
    this.#store = store;
  }

  /** A synchronous store returns and throws synchronously. */
  after(tx: unknown, onCommit: () => void): void | Promise<void> {
    const id = newId();
    const marker = { ...plainOutgoing, origin: this.#app, event: "wirepact.marker", id, envelope: seal({}, "") };
    const written = this.#store.outbox.appendIn(tx, [marker], undefined);
    this.#waiting.set(id, onCommit);
    return written;
  }

  /** Resolves to whether it found any. Checks never overlap, so publishes keep their order. */
  check(): Promise<boolean> {
    const look = async (): Promise<boolean> => {
      const before = this.#waiting.size;
      for (const [id, onCommit] of this.#waiting) {
        if ((await this.#store.reports.find(id)).length === 0) continue;
        this.#waiting.delete(id);
        onCommit();
      }
      return this.#waiting.size !== before;
    };
    this.#checking = this.#checking.then(look, look);
    return this.#checking;
  }

  async close(): Promise<void> {
    await this.check();
    await this.#store.close({ release: false });
  }
}
