import type { EventEmitter } from "node:events";
import type { Client, Pool, PoolClient, PoolConfig } from "pg";
import { ignore } from "../ignore.ts";
import { finishesBefore } from "../waiting.ts";
import { loadDriver } from "./load.ts";
import requirePg from "./pg.cjs";

/** The longest wait for a connection, whether it is being made or is in use. */
const connectMs = 10_000;
/** How long closing waits for work in progress, before it cuts the connections. */
const closeMs = 250;

export function loadPg(): typeof import("pg") {
  return loadDriver(requirePg, "postgres()");
}

/** pg reports a broken connection as an event too, which ends the process if nothing listens. Its queries still fail. */
export function guard(pool: Pool): Pool {
  if (pool.listeners("acquire").includes(ignoreErrors)) return pool;
  return pool.on("error", ignore).on("acquire", ignoreErrors);
}

export function ignoreErrors(emitter: EventEmitter): void {
  if (!emitter.listeners("error").includes(ignore)) emitter.on("error", ignore);
}

/** Drops a connection without a word to the server, which may not be answering. Its queries fail. */
export function cut(client: Client | PoolClient): void {
  (client as Client).connection?.stream.destroy();
}

export interface OwnPool {
  readonly pool: Pool;
  /** Ends on time, even when the server does not answer. */
  close(): Promise<void>;
}

export function openPool(config: PoolConfig): OwnPool {
  const pg = loadPg();
  const clients = new Map<Client, Promise<void>>();
  // The pool tells nobody of a client that is still connecting.
  class Tracked extends ((config.Client ?? pg.Client) as typeof Client) {
    constructor(...values: ConstructorParameters<typeof Client>) {
      super(...values);
      const ended = new Promise<void>((resolve) => this.once("end", resolve));
      clients.set(this, ended);
      void ended.then(() => clients.delete(this));
    }
  }
  const pool = guard(new pg.Pool({ connectionTimeoutMillis: connectMs, keepAlive: true, ...config, Client: Tracked }));
  return {
    pool,
    async close(): Promise<void> {
      pool.end().catch(ignore);
      await finishesBefore(Promise.all(clients.values()), AbortSignal.timeout(closeMs));
      for (const client of clients.keys()) cut(client);
    },
  };
}

/** A pool that connects as the given one does, and shares no connection with it. */
export function poolBeside(model: Pool, max: number): OwnPool {
  const { options } = model;
  const limits = { max, min: 0, connectionTimeoutMillis: connectMs };
  const timeouts = { query_timeout: undefined, statement_timeout: undefined, lock_timeout: undefined };
  // pg hides the password from a spread.
  const own = openPool({ ...options, password: options.password, ...limits, ...timeouts });
  // Listeners set up a session, with SET ROLE for one.
  own.pool.on("connect", (client) => model.emit("connect", client));
  return own;
}
