import type { Adapter } from "./adapter.ts";
import { adapterOf, beginInCallback, demandRoot } from "./library.ts";

/** A `Kysely` instance, whose transactions are `Tx`. */
export interface KyselyLike<Tx> {
  readonly isTransaction: boolean;
  transaction(): { execute<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result> };
}

interface Handle {
  readonly isTransaction: boolean;
  executeQuery(compiled: object): Promise<{ readonly rows: readonly unknown[] }>;
}

// The peer range leaves out older versions, which can send a statement after ROLLBACK, where it commits on its own.
/** Makes `publishIn` take, and `ctx.tx` be, a Kysely `Transaction` with your schema. */
export function kyselyAdapter<Tx>(db: KyselyLike<Tx>): Adapter<Tx> {
  demandRoot(db?.isTransaction === false, "kyselyAdapter", "a Kysely instance");
  return adapterOf<Tx, Handle>({
    name: "Kysely",
    opener: "db.transaction().execute()",
    begin: (opening) =>
      beginInCallback<Tx>(
        {
          transact: (callback) => db.transaction().execute(callback),
          send: (tx, sql) => (tx as Handle).executeQuery(compiled(sql, [])),
        },
        opening,
      ),
    isTransaction: (tx) => tx.isTransaction === true && typeof tx.executeQuery === "function",
    run: async (tx, { before, parameter, after }) =>
      (await tx.executeQuery(compiled(`${before}$1${after}`, [parameter]))).rows.length,
    saysEnded: ({ message }) => /^Transaction (is already|was aborted|is in an unknown state)/.test(message),
  });
}

/** What CompiledQuery.raw() makes. */
function compiled(sql: string, parameters: readonly string[]): object {
  const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] };
  return { sql, parameters, query, queryId: { queryId: "wirepact" } };
}
