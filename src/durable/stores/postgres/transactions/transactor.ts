import type { Isolation } from "../../../../transports/port/consumer.ts";
import type { Adapter, OpenTransaction } from "../adapters/adapter.ts";
import { endedByCallback, sqlStateOf, sqlStates, swallowedFailure } from "../connection/failures.ts";

/**
 * A connection that was made while the address led to a standby would stay in its pool after a failover. Not every
 * library can be told to drop one, so it ends itself.
 */
export const dropIfReadOnly =
  "CASE WHEN current_setting('transaction_read_only')::boolean THEN pg_terminate_backend(pg_backend_pid()) END";

/** The transactions that the store itself runs, and whose commits it therefore sees. */
export class Transactor<Tx> {
  readonly adapter: Adapter<Tx>;
  readonly #afterCommit = new WeakMap<object, Set<() => void>>();

  constructor(adapter: Adapter<Tx>) {
    this.adapter = adapter;
  }

  async begin(isolation: Isolation | undefined, opening: string[], timeoutMs?: number): Promise<OpenTransaction<Tx>> {
    const level = isolation === undefined ? [] : [`SET TRANSACTION ISOLATION LEVEL ${isolation}`];
    const open = await this.adapter.begin([...level, ...opening], timeoutMs);
    const listeners = new Set<() => void>();
    this.#afterCommit.set(open.handle as object, listeners);
    return {
      ...open,
      async commit(closing): Promise<void> {
        await open.commit(closing);
        for (const listener of listeners) listener();
      },
    };
  }

  /** Returns false, and never calls the listener, if the transaction is not one of these. */
  onCommit(tx: unknown, listener: () => void): boolean {
    return this.#afterCommit.get(tx as object)?.add(listener) !== undefined;
  }

  /** Runs a callback of `store.transaction`. */
  async run(work: (tx: Tx) => unknown, isolation: Isolation | undefined): Promise<unknown> {
    const open = await this.begin(isolation, []);
    try {
      const result = await work(open.handle);
      // COMMIT alone reports no error after a failed statement, or outside a transaction. A savepoint does.
      await open.commit(["SAVEPOINT wirepact_end"]).catch(explainRefusal);
      return result;
    } catch (error) {
      // The new transaction catches what leftover code still sends, until the library stops it.
      await open.run(["ROLLBACK", "BEGIN", `SELECT ${dropIfReadOnly}`]).catch(() => {});
      await open.rollBack();
      throw error;
    }
  }
}

function explainRefusal(error: unknown): never {
  const state = sqlStateOf(error);
  if (state === sqlStates.failedTransaction) throw swallowedFailure();
  throw state === sqlStates.noTransaction ? endedByCallback() : error;
}
