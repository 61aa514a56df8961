import knex, { type Knex } from "knex";
import { knexAdapter, postgres } from "wirepact/postgres";
import { type Library, placeholders, type Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<Knex.Transaction> {
  const db = knex({ client: "pg", connection: url });
  return {
    store: postgres(url, { ...sharing, adapter: knexAdapter(db) }),
    query: (tx, sql, values) => tx.raw(sql.replace(placeholders, "?"), values as Knex.RawBinding[]),
    close: () => db.destroy(),
  };
}
