import { appendFileSync, type FSWatcher, watch, writeFileSync } from "node:fs";
import { Wakeup } from "../../flow/waiting.ts";

/** A signal can be missed, as when its writer dies just after the commit. */
const backstopMs = 1000;
/** For when the system has no file watch to spare. */
const pollMs = 50;

/**
 * A file that is written after each change to a record, so that idle processes need not poll the database. Watching
 * the database itself would not do: on some systems that opens it, and closing it drops SQLite's locks.
 */
export class ChangeFile {
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  signalChange(): void {
    try {
      writeFileSync(this.#path, "\n");
    } catch {
      // The change is committed, and listeners find it at their backstop.
    }
  }

  /** Runs `look`. If that finds nothing, waits for a signal since it began, and no longer than the backstop. */
  async lookOrWait<T>(look: () => Promise<T | undefined>, signal: AbortSignal): Promise<T | undefined> {
    const rung = new Wakeup();
    const watcher = this.#listen(() => rung.wake());
    try {
      const found = await look();
      if (found === undefined) await rung.wait(watcher === undefined ? pollMs : backstopMs, signal);
      return found;
    } finally {
      watcher?.close();
    }
  }

  #listen(onRing: () => void): FSWatcher | undefined {
    try {
      appendFileSync(this.#path, "");
      return watch(this.#path, onRing).on("error", onRing);
    } catch {
      return undefined;
    }
  }
}
