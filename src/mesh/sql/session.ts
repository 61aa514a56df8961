import type { Instance, Protocol, RegistrySession, Snapshot, StoredRecord } from "../registry.ts";

/** Where SQLite and PostgreSQL differ. */
export interface Dialect {
  readonly records: string;
  readonly instances: string;
  /** An expression for the milliseconds since the epoch. */
  readonly now: string;
  /** The function that gives the largest of its arguments. */
  readonly greatest: string;
}

/** One session's use of a database. Statements name their values as `@name`, and select nothing but text. */
export interface Database {
  readonly dialect: Dialect;
  select<Row>(statement: string, values: object, signal: AbortSignal): Promise<Row[]>;
  /** Resolves to whether a row changed. */
  change(statement: string, values: object, signal: AbortSignal): Promise<boolean>;
  /** A record has been written. */
  signalChange?(): void;
  /** Runs `look`. If that finds nothing, waits until another look is worthwhile. */
  lookOrWait<T>(look: (signal: AbortSignal) => Promise<T | undefined>, signal: AbortSignal): Promise<T | undefined>;
  close(): void | Promise<void>;
}

/** How long the row of a process that died is kept. */
const forgetAfterMs = 60_000;

type Statements = Readonly<
  Record<
    "all" | "read" | "cursor" | "create" | "replace" | "forget" | "register" | "heartbeat" | "deregister" | "endpoints",
    string
  >
>;

function statementsOf({ records, instances, now, greatest }: Dialect): Statements {
  const all = `SELECT app, text, CAST(version AS TEXT) AS version FROM ${records} WHERE cluster = @cluster`;
  // A version is at least the clock, so that a record made again after a wipe does not repeat one.
  const nextVersion = `${greatest}(${now}, (SELECT coalesce(max(version), 0) + 1 FROM ${records}))`;
  return {
    all,
    read: `${all} AND app = @app`,
    cursor: `SELECT count(*) || ':' || coalesce(sum(version), 0) AS cursor FROM ${records} WHERE cluster = @cluster`,
    create: `INSERT INTO ${records} VALUES (@cluster, @app, ${nextVersion}, @text) ON CONFLICT DO NOTHING`,
    replace: `UPDATE ${records} SET text = @text, version = ${nextVersion}
      WHERE cluster = @cluster AND app = @app AND version = @version`,
    forget: `DELETE FROM ${instances} WHERE expires_at < ${now} - ${forgetAfterMs}`,
    register: `INSERT INTO ${instances} VALUES (@cluster, @id, @app, @protocol, @url, ${now} + @ttlMs)
      ON CONFLICT (cluster, id) DO UPDATE
      SET app = excluded.app, protocol = excluded.protocol, url = excluded.url, expires_at = excluded.expires_at`,
    heartbeat: `UPDATE ${instances} SET expires_at = ${now} + @ttlMs WHERE cluster = @cluster AND id = @id`,
    deregister: `DELETE FROM ${instances} WHERE cluster = @cluster AND id = @id`,
    endpoints: `SELECT url FROM ${instances}
      WHERE cluster = @cluster AND app = @app AND protocol = @protocol AND expires_at > ${now}`,
  };
}

/** A registry in two tables. Every step is one statement, so none needs a transaction or a connection of its own. */
export class SqlSession implements RegistrySession {
  readonly #database: Database;
  readonly #sql: Statements;
  readonly #cluster: string;

  constructor(database: Database, cluster: string) {
    this.#database = database;
    this.#sql = statementsOf(database.dialect);
    this.#cluster = cluster;
  }

  async read(app: string, signal: AbortSignal): Promise<StoredRecord | undefined> {
    return (await this.#select<StoredRecord>("read", { app }, signal))[0];
  }

  async swap(app: string, text: string, version: string | undefined, signal: AbortSignal): Promise<boolean> {
    const isWritten = await this.#change(version === undefined ? "create" : "replace", { app, text, version }, signal);
    if (isWritten) this.#database.signalChange?.();
    return isWritten;
  }

  async watch(since: string | undefined, stopping: AbortSignal): Promise<Snapshot> {
    const look = async (signal: AbortSignal): Promise<Snapshot | undefined> => {
      // The cursor is read first, so a write between the two reads is given again and never missed.
      const cursor = (await this.#select<{ cursor: string }>("cursor", {}, signal))[0]?.cursor ?? "";
      return cursor === since ? undefined : { cursor, records: await this.#select("all", {}, signal) };
    };
    for (;;) {
      const snapshot = await this.#database.lookOrWait(look, stopping);
      if (snapshot !== undefined) return snapshot;
    }
  }

  async register(instance: Instance, signal: AbortSignal): Promise<void> {
    await this.#change("forget", {}, signal);
    await this.#change("register", instance, signal);
  }

  heartbeat(instance: Instance, signal: AbortSignal): Promise<boolean> {
    return this.#change("heartbeat", instance, signal);
  }

  async deregister(instance: Instance, signal: AbortSignal): Promise<void> {
    await this.#change("deregister", instance, signal);
  }

  async endpoints(app: string, protocol: Protocol, signal: AbortSignal): Promise<readonly string[]> {
    return (await this.#select<{ url: string }>("endpoints", { app, protocol }, signal)).map(({ url }) => url);
  }

  async close(): Promise<void> {
    await this.#database.close();
  }

  #select<Row>(name: keyof Statements, values: object, signal: AbortSignal): Promise<Row[]> {
    return this.#database.select(this.#sql[name], { ...values, cluster: this.#cluster }, signal);
  }

  #change(name: keyof Statements, values: object, signal: AbortSignal): Promise<boolean> {
    return this.#database.change(this.#sql[name], { ...values, cluster: this.#cluster }, signal);
  }
}
