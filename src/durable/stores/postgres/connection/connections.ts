import type { Pool, PoolClient } from "pg";
import { isWirepactError, messageOf, WirepactError } from "../../../../contract/errors.ts";
import { isAnyError } from "../../../../contract/kinds.ts";
import { cut, type OwnPool, poolBeside } from "../../../../flow/drivers/pg-pools.ts";
import { sqlStateOf } from "./failures.ts";

/** A row as the server wrote it, whatever type parsers the user has given pg. */
export type Values = readonly (string | null)[];

/** With a name, the statement stays prepared on its connection. */
export type Run = (text: string, values?: unknown[], name?: string) => Promise<Values[]>;

/** Longer than the server's own wait for a lock, so that the server is the one to give up when it can. */
export const answerMs = 15_000;
/** For work that grows with a backlog: migrating, rerouting and replaying. */
export const longAnswerMs = 300_000;

/** Whatever the pool says of parsers and timeouts: `bounded` limits the wait, and pg takes 0 to mean the pool's limit. */
const ownWay = {
  rowMode: "array",
  types: { getTypeParser: () => (text: string) => text },
  query_timeout: 2 * longAnswerMs,
} as const;
const readOnlyState = "25006";

/** The rows are taken out of pg's result, which soon lives in V8's old generation and would keep them until it is swept. */
export function runOn(client: PoolClient): Run {
  return async (text, values = [], name) => {
    const { rows } = await client.query({ text, values, ...(name && { name }), ...ownWay });
    // Several statements give a list of results, with no rows of its own.
    return rows?.splice(0) ?? [];
  };
}

/** False on a standby, and under `default_transaction_read_only`. */
export async function isWritable(run: Run): Promise<boolean> {
  return (await run("SHOW transaction_read_only"))[0]?.[0] === "off";
}

/** Cuts the connection if the work takes too long. */
export async function bounded<Result>(client: PoolClient, ms: number, work: Promise<Result>): Promise<Result> {
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    cut(client);
  }, ms);
  try {
    return await work;
  } catch (error) {
    throw isLate ? new WirepactError("timeout", `PostgreSQL did not answer within ${ms} ms.`) : error;
  } finally {
    clearTimeout(timer);
  }
}

/**
 * A few connections for Wirepact's own work, which neither handlers nor the user's code can use up. One to a read-only
 * server serves a single call, so that reading works and the next call follows the address to a new primary.
 */
export class Connections {
  /** The store's functions need READ COMMITTED. Where that is not the default, each call must ask for it. */
  mustSetIsolation = false;
  readonly #own: OwnPool;
  readonly #writable = new WeakSet<PoolClient>();

  constructor(model: Pool, max: number) {
    this.#own = poolBeside(model, max);
  }

  /** One statement, in a transaction of its own. */
  query(text: string, values: unknown[], ms = answerMs, name?: string): Promise<Values[]> {
    const work = (run: Run): Promise<Values[]> => run(text, values, name);
    return this.mustSetIsolation || ms > answerMs ? this.transaction(work, ms) : this.#using(work, ms);
  }

  /** The limits that the user's sessions have are meant for the user's statements, and would fail a migration. */
  transaction<Result>(work: (run: Run) => Promise<Result>, ms: number): Promise<Result> {
    return this.#using(async (run) => {
      await run(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 5000;
        SET LOCAL statement_timeout = ${ms}; SET LOCAL lock_timeout = 0`);
      const result = await work(run);
      await run("COMMIT");
      return result;
    }, ms);
  }

  close(): Promise<void> {
    return this.#own.close();
  }

  async #using<Result>(work: (run: Run) => Promise<Result>, ms: number): Promise<Result> {
    let client: PoolClient | undefined;
    try {
      client = await this.#own.pool.connect();
      const run = runOn(client);
      if (!this.#writable.has(client) && (await bounded(client, answerMs, isWritable(run)))) this.#writable.add(client);
      const result = await bounded(client, ms, work(run));
      client.release(!this.#writable.has(client));
      return result;
    } catch (cause) {
      client?.release(true);
      if (isWirepactError(cause)) throw cause;
      // These members of pg's error can quote a row, and so a payload.
      if (isAnyError(cause)) for (const member of ["detail", "where"]) Reflect.deleteProperty(cause, member);
      const why =
        sqlStateOf(cause) === readOnlyState
          ? "the server is read-only. It is a standby, or has default_transaction_read_only on. Connect to the primary."
          : messageOf(cause);
      throw new WirepactError("unavailable", `The PostgreSQL store failed: ${why}`, { cause });
    }
  }
}
