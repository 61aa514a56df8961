import { CompiledQuery, Kysely, PostgresDialect, type Transaction } from "kysely";
import { kyselyAdapter, postgres } from "wirepact/postgres";
import { type Library, lazily, poolAt, type Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<Transaction<object>> {
  const pool = poolAt(url);
  const db = new Kysely<object>({ dialect: new PostgresDialect({ pool }) });
  return {
    store: postgres(pool, { ...sharing, adapter: kyselyAdapter(db) }),
    query: (tx, sql, values) => lazily(() => tx.executeQuery(CompiledQuery.raw(sql, values))),
    close: () => pool.end(),
  };
}
