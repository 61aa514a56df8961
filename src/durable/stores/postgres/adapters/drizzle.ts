import type { Pool } from "pg";
import { WirepactError } from "../../../../contract/errors.ts";
import { guard } from "../../../../flow/drivers/pg-pools.ts";
import type { Adapter } from "./adapter.ts";
import { type DrizzleSession, handleOver, openClientOf, sessionOf, watchTransactions } from "./drizzle-session.ts";
import { adapterOf, demandRoot } from "./library.ts";
import { beginOn, executeOn } from "./pg.ts";

/** A database of `drizzle-orm/node-postgres`, whose transactions are `Tx`. */
export interface DrizzleLike<Tx> {
  readonly _: { readonly session: unknown };
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
}

/** Makes `publishIn` take, and `ctx.tx` be, a Drizzle transaction with your schema. */
export function drizzleAdapter<Tx>(db: DrizzleLike<Tx>): Adapter<Tx> {
  const root = sessionOf(db) as DrizzleSession;
  demandRoot(typeof root?.transaction === "function" && !("rollback" in db), "drizzleAdapter", "a Drizzle database");
  const pool = root.client as Pool;
  if (typeof pool?.options?.max !== "number") {
    throw new WirepactError(
      "invalid_config",
      "drizzleAdapter() needs a database of drizzle-orm/node-postgres, made from a pg Pool or a URL. " +
        "On a single Client, transactions would run inside one another.",
    );
  }
  watchTransactions(root);
  guard(pool);
  return adapterOf<Tx, object>({
    name: "Drizzle",
    opener: "db.transaction(), on the db given to drizzleAdapter(),",
    poolSize: pool.options.max,
    async begin(opening) {
      const open = await beginOn(pool, opening);
      return { ...open, handle: (await handleOver(root, open.handle)) as Tx };
    },
    isTransaction: (tx) => openClientOf(tx) !== undefined,
    // Drizzle's own errors and log would quote the parameter, which holds the payload.
    run: (tx, statement) => executeOn(openClientOf(tx), statement),
    saysEnded: () => false,
  });
}
