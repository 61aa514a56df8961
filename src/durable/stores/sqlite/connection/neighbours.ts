import type { FSWatcher } from "node:fs";
import { ChangeFile } from "../../../../flow/change-file.ts";
import { clearTimeout, performance, setTimeout } from "../../../../flow/real-time.ts";
import type { Connection } from "./connection.ts";

/** The poll rests for a fifth of the time since another process last committed, within these bounds. */
const poll = { minMs: 10, maxMs: 200 };
/** More signals than this would only cut a busy neighbour's batches short, and its poll is at its quickest by then. */
const signals = { everyMs: 4, burst: 8 };

const instancesSql = "SELECT count(*) FROM wirepact_instances WHERE app = ?";

/**
 * The other processes that use a database. SQLite cannot notify them, so one that commits new work writes to a file
 * that they watch. That is only a hint: they also poll, which finds a commit whose signal was skipped or lost. A process
 * that has the database to itself neither makes that file nor writes to it.
 */
export class Neighbours {
  readonly #connection: Connection;
  readonly #changes: ChangeFile | undefined;
  #onCommit: (() => void) | undefined;
  #watcher: FSWatcher | undefined;
  #poll: NodeJS.Timeout | undefined;
  #retry: NodeJS.Timeout | undefined;
  #isAlone = false;
  #dataVersion: number | undefined;
  #changedAt = 0;
  /** When the signals so far would have ended, at their steady rate. */
  #signalledUntil = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
    // SQLite's own name for the file is the same in every process, whatever links or directory it was opened by.
    const path = this.#ask<[seq: number, name: string, file: string]>("PRAGMA database_list")?.[2];
    this.#changes = path ? new ChangeFile(`${path}-bell`) : undefined;
  }

  /** Calls back soon after each commit by another connection. The caller is one of the app's instances. */
  watch(app: string, onCommit: () => void): void {
    this.#onCommit = onCommit;
    this.#isAlone = true;
    this.#dataVersion = this.#version();
    this.#changedAt = performance.now();
    if (this.#ask(instancesSql, app)?.[0] !== 1) this.#listen();
    this.#pollLater();
    onCommit();
  }

  /** Says that there is new work. If that is in a transaction of the user's own, this waits a while for it to end. */
  tell(since = performance.now()): void {
    if (this.#isAlone || this.#changes === undefined) return;
    const now = performance.now();
    clearTimeout(this.#retry);
    if (this.#connection.db.inTransaction) {
      if (now - since < poll.maxMs) this.#retry = setTimeout(() => this.tell(since), 1).unref();
    } else if (this.#signalledUntil - now < signals.everyMs * signals.burst) {
      this.#signalledUntil = Math.max(now, this.#signalledUntil) + signals.everyMs;
      this.#changes.signalChange();
    }
  }

  stop(): void {
    this.#onCommit = undefined;
    this.#watcher?.close();
    clearTimeout(this.#poll);
    clearTimeout(this.#retry);
  }

  #listen(): void {
    this.#isAlone = false;
    this.#watcher = this.#changes?.listen(this.#look);
  }

  #pollLater(): void {
    const restMs = (performance.now() - this.#changedAt) / 5;
    clearTimeout(this.#poll);
    this.#poll = setTimeout(this.#look, Math.round(Math.min(poll.maxMs, Math.max(poll.minMs, restMs))));
  }

  readonly #look = (): void => {
    if (this.#onCommit === undefined) return;
    const version = this.#version();
    if (version !== this.#dataVersion) {
      this.#dataVersion = version;
      this.#changedAt = performance.now();
      if (this.#isAlone) this.#listen();
      this.#onCommit();
    }
    this.#pollLater();
  };

  #version(): number | undefined {
    return this.#ask<[number]>("PRAGMA data_version")?.[0] ?? this.#dataVersion;
  }

  /** A query's first row. The workers' own rounds report a database that is failing. */
  #ask<Row extends unknown[]>(query: string, ...values: unknown[]): Row | undefined {
    try {
      return this.#connection.rows<Row>(query, ...values)[0];
    } catch {
      return undefined;
    }
  }
}
