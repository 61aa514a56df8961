import { appendFileSync, type FSWatcher, watch, writeFileSync } from "node:fs";
import { Wakeup } from "./waiting.ts";

/** A signal can be missed, as when its writer dies just after the commit. */
const backstopMs = 1000;
/** For when the system has no file watch to spare. */
const pollMs = 50;

/**
 * A file that is written after a change to a SQLite database, so that idle processes need not poll the database. Watching
 * the database itself would not do: on some systems that opens it, and closing it drops SQLite's locks.
 */
export class ChangeFile {
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  signalChange(): void {
    try {
      // Listeners make the file. It is not truncated, since ext4 would then write it to disk at once.
      writeFileSync(this.#path, "\n", { flag: "r+" });
    } catch {
      // The change is committed, and listeners find it at their backstop.
    }
  }

  /** Runs `look`. If that finds nothing, waits for a signal since it began, and no longer than the backstop. */
  async lookOrWait<T>(look: () => Promise<T | undefined>, signal: AbortSignal): Promise<T | undefined> {
    const wakeup = new Wakeup();
    const watcher = this.listen(() => wakeup.wake());
    try {
      const found = await look();
      if (found === undefined) await wakeup.wait(watcher === undefined ? pollMs : backstopMs, signal);
      return found;
    } finally {
      watcher?.close();
    }
  }

  /** Gives `undefined` if the file cannot be made or watched. */
  listen(onChange: () => void): FSWatcher | undefined {
    try {
      appendFileSync(this.#path, "");
      return watch(this.#path, onChange).on("error", onChange);
    } catch {
      return undefined;
    }
  }
}
