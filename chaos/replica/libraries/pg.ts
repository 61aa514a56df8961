import type { PoolClient } from "pg";
import { postgres } from "wirepact/postgres";
import { type Library, lazily, type Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<PoolClient> {
  const store = postgres(url, sharing);
  return { store, query: (tx, sql, values) => lazily(() => tx.query(sql, values)), close: () => store.close() };
}
