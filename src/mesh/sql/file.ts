import { mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type Sqlite from "better-sqlite3";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import { realPause } from "../../flow/real-time.ts";

const schema = `
  CREATE TABLE IF NOT EXISTS wirepact_registry_records (
    cluster TEXT NOT NULL, app TEXT NOT NULL, version INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (cluster, app)
  ) STRICT;
  CREATE TABLE IF NOT EXISTS wirepact_registry_instances (
    cluster TEXT NOT NULL, id TEXT NOT NULL, app TEXT NOT NULL, protocol TEXT NOT NULL, url TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (cluster, id)
  ) STRICT;`;

const lockBackoff = { initialDelayMs: 1, maxDelayMs: 25 };

interface Connection {
  readonly database: Sqlite.Database;
  readonly inode: number | undefined;
  readonly statements: Map<string, Sqlite.Statement>;
}

/** A connection to the registry's file. It follows the path, so processes meet again after the file is deleted. */
export class RegistryFile {
  readonly #Database: typeof Sqlite;
  readonly #path: string;
  #connection: Connection | undefined;

  constructor(Database: typeof Sqlite, path: string) {
    this.#Database = Database;
    this.#path = path;
  }

  /** Runs one statement. While another process holds the lock it waits on a timer, never in SQLite. */
  async run<T>(sql: string, signal: AbortSignal, use: (statement: Sqlite.Statement) => T): Promise<T> {
    for (let tries = 1; ; tries++) {
      signal.throwIfAborted();
      try {
        return use(this.#prepare(sql));
      } catch (cause) {
        if (!/^SQLITE_(BUSY|LOCKED)/.test(String((cause as NodeJS.ErrnoException).code))) {
          this.close();
          const message = `The registry file ${this.#path} cannot be used: ${messageOf(cause)}`;
          throw new WirepactError("unavailable", message, { cause });
        }
      }
      await realPause(backoffMs(lockBackoff, tries), signal);
    }
  }

  close(): void {
    this.#connection?.database.close();
    this.#connection = undefined;
  }

  #prepare(sql: string): Sqlite.Statement {
    if (this.#connection?.inode !== this.#inode()) this.close();
    this.#connection ??= this.#connect();
    const { database, statements } = this.#connection;
    const statement = statements.get(sql) ?? database.prepare(sql);
    statements.set(sql, statement);
    return statement;
  }

  #connect(): Connection {
    mkdirSync(dirname(this.#path), { recursive: true });
    const database = new this.#Database(this.#path, { timeout: 0 });
    try {
      const inode = this.#inode();
      database.pragma("journal_mode = WAL");
      // A record must outlast a power cut: a new publisher has no other way to learn of a subscriber that is down.
      database.pragma("synchronous = FULL");
      database.exec(schema);
      return { database, inode, statements: new Map() };
    } catch (error) {
      database.close();
      throw error;
    }
  }

  #inode(): number | undefined {
    return statSync(this.#path, { throwIfNoEntry: false })?.ino;
  }
}
