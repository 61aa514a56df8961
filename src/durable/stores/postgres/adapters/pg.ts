import type { Pool, PoolClient } from "pg";
import { WirepactError } from "../../../../contract/errors.ts";
import { loadPg } from "../../../../flow/drivers/pg-pools.ts";
import { answerMs, bounded } from "../connection/connections.ts";
import type { Adapter, OpenTransaction, Statement } from "./adapter.ts";
import { handleOn } from "./pg-handle.ts";

/** A commit runs deferred triggers, and may wait for a standby. */
const commitMs = 60_000;

/** The default adapter: a transaction is a client on which BEGIN has run. */
export function pgAdapter(poolOf: () => Pool): Adapter<PoolClient> {
  loadPg();
  return { name: "pg", begin: (opening) => beginOn(poolOf(), opening), execute: executeOn };
}

export async function beginOn(pool: Pool, opening: readonly string[]): Promise<OpenTransaction<PoolClient>> {
  const client = await pool.connect();
  const { handle, kill } = handleOn(client);
  const send = (statements: readonly string[], ms = answerMs): Promise<unknown> =>
    bounded(client, ms, client.query(statements.join("; ")));
  const rollBack = (): Promise<void> => {
    kill();
    return send(["ROLLBACK"]).then(
      () => client.release(),
      () => client.release(true),
    );
  };
  try {
    await send(["BEGIN", ...opening]);
  } catch (error) {
    await rollBack();
    throw error;
  }
  return {
    handle,
    send,
    rollBack,
    async run(statements): Promise<void> {
      kill();
      await send(statements);
    },
    async commit(closing): Promise<void> {
      kill();
      await send([...closing, "COMMIT"], commitMs);
      client.release();
    },
  };
}

/** Runs a statement on a pg client that is in a transaction. */
export async function executeOn(tx: unknown, { before, parameter, after }: Statement): Promise<number | null> {
  const client = tx as PoolClient | undefined;
  if (typeof client?.getTransactionStatus !== "function") throw notInTransaction("was not given a pg client");
  let isIdle = false;
  // pg asks for the value when the query's turn comes, so a BEGIN or a COMMIT queued before it has been answered.
  const toPostgres = (): string | null => {
    isIdle = client.getTransactionStatus() === "I";
    return isIdle ? null : parameter;
  };
  const { rowCount } = await client.query(`${before}$1${after}`, [{ toPostgres }]);
  if (isIdle) throw notInTransaction("was given a client that is in no transaction");
  return rowCount;
}

function notInTransaction(problem: string): WirepactError {
  return new WirepactError(
    "not_in_transaction",
    `publishIn or cancelIn ${problem}. Pass the tx of store.transaction(), or a client (pg 8.21 or later) after BEGIN. ` +
      "For another library's transaction, give postgres() its adapter.",
  );
}
