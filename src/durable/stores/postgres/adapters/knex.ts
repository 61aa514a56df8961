import { endedByCallback, swallowedFailure } from "../connection/failures.ts";
import type { Adapter } from "./adapter.ts";
import { adapterOf, beginInCallback, demandRoot } from "./library.ts";

/** A `Knex` instance, whose transactions are `Tx`. */
export interface KnexLike<Tx> {
  readonly isTransaction?: boolean;
  readonly client?: { readonly pool?: { readonly max?: number } };
  raw(sql: string): unknown;
  transaction<Result>(work: (tx: Tx) => Promise<Result>, config: { doNotRejectOnRollback: boolean }): Promise<Result>;
}

interface Handle {
  readonly isTransaction: boolean;
  isCompleted(): boolean;
  raw(sql: string, bindings?: readonly string[]): PromiseLike<unknown>;
  commit(): PromiseLike<{ readonly response?: { readonly command: string } } | undefined>;
}

/** Knex takes any question mark for a placeholder, even in a quoted name. */
const literal = (sql: string): string => sql.replaceAll("?", "\\?");

/** Makes `publishIn` take, and `ctx.tx` be, a `Knex.Transaction`. */
export function knexAdapter<Tx>(db: KnexLike<Tx>): Adapter<Tx> {
  demandRoot(typeof db?.raw === "function" && !db.isTransaction, "knexAdapter", "a Knex instance");

  /** A statement that was not awaited can fail just before COMMIT, which then rolls back, and Knex would not tell. */
  async function transact(callback: (tx: Tx) => Promise<void>): Promise<void> {
    let answer: ReturnType<Handle["commit"]> | undefined;
    const commitAfter = async (tx: Tx): Promise<void> => {
      // Knex calls back even if BEGIN has failed, and then rejects with that error.
      if ((tx as Handle).isCompleted()) return;
      await callback(tx);
      answer = (tx as Handle).commit();
      await answer;
    };
    await db.transaction(commitAfter, { doNotRejectOnRollback: false });
    if ((await answer)?.response?.command === "ROLLBACK") throw swallowedFailure();
  }

  const send = (tx: Tx, sql: string): PromiseLike<unknown> =>
    (tx as Handle).isCompleted() ? Promise.reject(endedByCallback()) : (tx as Handle).raw(literal(sql));

  return adapterOf<Tx, Handle>({
    name: "Knex",
    opener: "db.transaction()",
    poolSize: db.client?.pool?.max,
    begin: (opening) => beginInCallback({ transact, send }, opening),
    isTransaction: (tx) => tx.isTransaction === true && typeof tx.raw === "function",
    run: async (tx, { before, parameter, after }) =>
      rowCountOf(await tx.raw(`${literal(before)}?${literal(after)}`, [parameter])),
    saysEnded: ({ message }) => message.includes("Transaction query already complete"),
  });
}

/** The user's `postProcessResponse` may have left only the rows. */
function rowCountOf(result: unknown): number | undefined {
  return Array.isArray(result) ? result.length : (result as { rowCount?: number } | undefined)?.rowCount;
}
