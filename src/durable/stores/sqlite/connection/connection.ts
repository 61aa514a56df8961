import type { Database, Statement } from "better-sqlite3";
import { messageOf, quote, WirepactError } from "../../../../contract/errors.ts";
import { isAnyError, processWide } from "../../../../contract/kinds.ts";
import { loadSqlite } from "../../../../flow/drivers/sqlite.ts";
import { handleOf } from "./handle.ts";

/** It is in the connection's temporary database, so it commits with a transaction and nothing of it is flushed. */
const markTableSql = "CREATE TEMP TABLE IF NOT EXISTS wirepact_mark (id INTEGER PRIMARY KEY, mark INTEGER)";

/** Several stores may share a connection, so no two transactions of a process have the same mark. */
const marks = processWide("sqliteMarks", () => ({ last: 0 }));

/** One SQLite connection, which Wirepact shares with the user's own code. */
export class Connection {
  readonly db: Database;
  /** What callbacks are given in place of `db`. */
  readonly tx: Database;
  readonly #statements = new Map<string, Statement<unknown[]>>();
  #isConfigured = false;
  #mark = 0;

  private constructor(db: Database) {
    this.db = db;
    this.tx = handleOf(db);
    // If another process has the file just now, the first transaction does this instead.
    if (!db.inTransaction) this.#tryWithoutWaiting(() => {});
  }

  static open(path: string): Connection {
    const Driver = loadSqlite();
    let db: Database | undefined;
    try {
      db = new Driver(path);
      const connection = new Connection(db);
      // Flushing a log that is growing costs several times more, so it is soon reused, and a burst leaves no large file.
      db.exec("PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY");
      return connection;
    } catch (cause) {
      db?.close();
      throw new WirepactError("invalid_config", `The database ${quote(path)} cannot be opened: ${messageOf(cause)}.`, {
        cause,
      });
    }
  }

  static adopt(db: Database): Connection {
    if (db.open && !db.readonly) return new Connection(db);
    const fault = db.open ? "is read-only" : "is not open";
    throw new WirepactError("invalid_config", `The database ${quote(db.name)} ${fault}. Pass one that can be written.`);
  }

  /** Runs a statement, and gives the number of rows that it changed. */
  run(sql: string, ...values: unknown[]): number {
    return this.statement(sql).run(...values).changes;
  }

  /** The rows of a query, each as an array of its columns. */
  rows<Row extends unknown[]>(sql: string, ...values: unknown[]): Row[] {
    return this.statement(sql).all(...values) as Row[];
  }

  /** The first column of the first row. */
  value<T>(sql: string, ...values: unknown[]): T | undefined {
    return ((this.statement(sql).get(...values) as unknown[] | undefined)?.[0] ?? undefined) as T | undefined;
  }

  statement(sql: string): Statement<unknown[]> {
    let statement = this.#statements.get(sql);
    if (statement === undefined) {
      statement = this.db.prepare(sql).safeIntegers(false);
      if (statement.reader) statement.raw();
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  /** Begins a write transaction, unless the user's own is open or another process has the lock. */
  tryBegin(): boolean {
    if (this.db.inTransaction) return false;
    return this.#tryWithoutWaiting(() => {
      // Setting temp_store drops temporary tables, and the user may do that at any time.
      this.db.exec(markTableSql);
      this.run("BEGIN IMMEDIATE");
      this.#mark = ++marks.last;
      try {
        this.run("REPLACE INTO temp.wirepact_mark VALUES (1, ?)", this.#mark);
      } catch (error) {
        this.rollBack();
        throw error;
      }
    });
  }

  /** Whether the last transaction of `tryBegin` was committed, whoever ended it. The driver does not tell. */
  wasCommitted(): boolean {
    return this.value<number>("SELECT mark FROM temp.wirepact_mark") === this.#mark;
  }

  /** Ends the open transaction, if there is one, even when a callback has left an iterator open in it. */
  rollBack(): void {
    if (!this.db.inTransaction) return;
    try {
      this.run("ROLLBACK");
    } catch (error) {
      if (!isBusy(error)) throw error;
      // SQLite allows this under a pending read. Only the driver refuses, and only outside its unsafe mode.
      this.db.unsafeMode(true);
      try {
        this.run("ROLLBACK");
      } finally {
        this.db.unsafeMode(false);
      }
    }
  }

  /** SQLite would wait for a lock on the event loop. The user's own statements keep their timeout. */
  #tryWithoutWaiting(step: () => void): boolean {
    try {
      const timeoutMs = this.value<number>("PRAGMA busy_timeout");
      this.db.exec("PRAGMA busy_timeout = 0");
      try {
        if (!this.#isConfigured) this.db.exec("PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL");
        this.#isConfigured = true;
        step();
      } finally {
        this.db.exec(`PRAGMA busy_timeout = ${timeoutMs}`);
      }
      return true;
    } catch (error) {
      if (isBusy(error)) return false;
      throw error;
    }
  }
}

/** Another process has the lock, or the user is iterating over a query on this connection. */
export function isBusy(error: unknown): boolean {
  const { code, message } = error as NodeJS.ErrnoException;
  return (
    code?.startsWith("SQLITE_BUSY") ||
    (isAnyError(error) && error.name === "TypeError" && message.includes("connection is busy"))
  );
}
