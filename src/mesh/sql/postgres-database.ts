import type Pg from "pg";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import { isAggregateError } from "../../contract/kinds.ts";
import type { OwnPool } from "../../flow/drivers/pg-pools.ts";
import { ignore } from "../../flow/ignore.ts";
import { finishesBefore, pause } from "../../flow/waiting.ts";
import { bounded, registryTimeoutMs } from "../bounded.ts";
import type { Database, Dialect } from "./session.ts";

const dialect: Dialect = {
  records: "wirepact_registry.records",
  instances: "wirepact_registry.instances",
  now: "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)",
  greatest: "greatest",
};

// IF NOT EXISTS is not safe against a concurrent CREATE, and for a schema it asks for a right that may not be needed.
const createTables = `DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('wirepact_registry'));
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'wirepact_registry') THEN
    CREATE SCHEMA wirepact_registry;
  END IF;
  CREATE TABLE IF NOT EXISTS ${dialect.records} (
    cluster text NOT NULL, app text NOT NULL, version bigint NOT NULL, text text NOT NULL,
    PRIMARY KEY (cluster, app)
  );
  CREATE TABLE IF NOT EXISTS ${dialect.instances} (
    cluster text NOT NULL, id text NOT NULL, app text NOT NULL, protocol text NOT NULL, url text NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (cluster, id)
  );
END $$`;

/*
 * These go in one message with each statement, which makes one transaction of them. So nothing is left on a
 * connection that PgBouncer lends out again, a client that dies holds no lock, and the server gives up when the
 * client does. Such a message takes no parameters, so the driver quotes the values.
 */
const preamble = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${registryTimeoutMs};
  DO $$ BEGIN IF current_setting('client_encoding') <> 'UTF8' THEN
    RAISE 'its connections change client_encoding, which garbles text. Leave it at UTF8.';
  END IF; END $$;
  SHOW transaction_read_only;`;
/** Every column is text, whatever type parsers the user has given pg. */
const types = { getTypeParser: () => (text: string) => text };

/** LISTEN does not work through PgBouncer in transaction mode, and records seldom change. */
const pollMs = 500;
/** A pool cannot withdraw a request for a connection, so those that were given up are counted. */
const maxAbandoned = 8;
const undefinedTable = "42P01";

/** The registry's tables in PostgreSQL. They are made when they are missed, so processes meet again after a wipe. */
export class PostgresDatabase implements Database {
  readonly dialect = dialect;
  readonly #held: OwnPool;
  #abandoned = 0;

  constructor(held: OwnPool) {
    this.#held = held;
  }

  async select<Row>(statement: string, values: object, signal: AbortSignal): Promise<Row[]> {
    return (await this.#run(statement, values, signal)).rows;
  }

  async change(statement: string, values: object, signal: AbortSignal): Promise<boolean> {
    return Boolean((await this.#run(statement, values, signal)).rowCount);
  }

  async lookOrWait<T>(
    look: (signal: AbortSignal) => Promise<T | undefined>,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    const found = await bounded(signal, look);
    if (found === undefined) await pause(pollMs, signal);
    return found;
  }

  close(): Promise<void> {
    return this.#held.close();
  }

  async #run(statement: string, values: object, signal: AbortSignal): Promise<Pg.QueryResult> {
    signal.throwIfAborted();
    try {
      const client = await this.#connect(signal);
      client.on("error", ignore);
      let isKept = false;
      try {
        const running = execute(client, statement, values);
        if (!(await finishesBefore(running, signal))) throw signal.reason;
        const { result, isWritable } = await running;
        // After a failover, only a new connection follows the address to the primary.
        isKept = isWritable;
        return result;
      } finally {
        client.release(!isKept);
        if (isKept) client.off("error", ignore);
      }
    } catch (cause) {
      signal.throwIfAborted();
      const why = messageOf(isAggregateError(cause) ? cause.errors[0] : cause);
      throw new WirepactError("unavailable", `The registry's database cannot be used: ${why}`, { cause });
    }
  }

  async #connect(signal: AbortSignal): Promise<Pg.PoolClient> {
    if (this.#abandoned >= maxAbandoned) throw new Error("its pool gives no connection.");
    const connecting = this.#held.pool.connect();
    if (await finishesBefore(connecting, signal)) return connecting;
    this.#abandoned++;
    void connecting.then((client) => client.release(), ignore).finally(() => this.#abandoned--);
    throw signal.reason;
  }
}

interface Answer {
  readonly result: Pg.QueryResult;
  readonly isWritable: boolean;
}

async function execute(client: Pg.PoolClient, statement: string, values: object): Promise<Answer> {
  const send = (sql: string): Promise<unknown> => client.query({ text: preamble + sql, types });
  const text = statement.replace(/@(\w+)/g, (_, name) => client.escapeLiteral(String(Reflect.get(values, name))));
  const results = await send(text).catch((error: Pg.DatabaseError) => {
    if (error.code !== undefinedTable) throw error;
    return send(createTables).then(() => send(text));
  });
  const [shown, result] = (results as Pg.QueryResult[]).slice(-2) as [Pg.QueryResult, Pg.QueryResult];
  return { result, isWritable: shown.rows[0].transaction_read_only === "off" };
}
