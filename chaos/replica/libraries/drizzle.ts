import { sql } from "drizzle-orm";
import { drizzle, type NodePgDatabase } from "drizzle-orm/node-postgres";
import { drizzleAdapter, postgres } from "wirepact/postgres";
import { type Library, placeholders, poolAt, type Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<Pick<NodePgDatabase, "execute">> {
  const pool = poolAt(url);
  return {
    store: postgres(pool, { ...sharing, adapter: drizzleAdapter(drizzle(pool)) }),
    query(tx, text, values) {
      const parts = text.split(placeholders);
      return tx.execute(sql(Object.assign(parts, { raw: parts }), ...values));
    },
    close: () => pool.end(),
  };
}
