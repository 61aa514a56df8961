import type { Pool, PoolClient } from "pg";
import { WirepactError } from "../../../../contract/errors.ts";
import { processWide } from "../../../../contract/kinds.ts";
import { handleOn } from "./pg-handle.ts";

/*
 * The one place that reaches into a library. A Drizzle handle keeps working after its transaction, on a connection that
 * may by then be in someone else's. Nothing public shows that the transaction has ended, or makes a handle for a client
 * that can refuse. The tests of leftover statements and finished transactions fail if Drizzle's session changes.
 */

/** A transaction and its savepoints share one. */
export interface DrizzleSession {
  client: Pool | PoolClient;
  transaction(work: (tx: object) => unknown, config?: unknown): Promise<unknown>;
}

const watched = processWide("drizzleWatched", () => new WeakSet<DrizzleSession>());
/** The sessions of the user's open transactions, and those of Wirepact's, whose clients know when to refuse. */
const usable = processWide("drizzleUsable", () => new WeakSet<DrizzleSession>());

const savepoints = processWide("drizzleSavepoints", () => ({ count: 0 }));

const silent = { client: { query: async () => ({ rows: [] }) }, logger: { logQuery(): void {} } };

export function sessionOf(db: unknown): DrizzleSession | undefined {
  return (db as { _?: { session?: DrizzleSession } } | undefined)?._?.session;
}

/** The client of a transaction or savepoint, unless it is known to have ended. */
export function openClientOf(tx: object): PoolClient | undefined {
  const session = sessionOf(tx);
  return session !== undefined && usable.has(session) ? (session.client as PoolClient) : undefined;
}

/** A Drizzle transaction whose statements go to a client that is already in one. Drizzle's own BEGIN goes nowhere. */
export async function handleOver(root: DrizzleSession, client: PoolClient): Promise<object> {
  const session: DrizzleSession = Object.assign(Object.create(root), silent);
  const tx = (await Object.getPrototypeOf(root).transaction.call(session, (made: object) => made)) as object;
  Reflect.deleteProperty(session, "logger");
  session.client = client;
  usable.add(session);
  return Object.assign(tx, { transaction: savepointsOn(root, client) });
}

/** Drizzle's own savepoints share a name and a session, so two at once undo each other, and none ever ends. */
function savepointsOn(root: DrizzleSession, client: PoolClient): DrizzleSession["transaction"] {
  let isOpen = false;
  return async (work) => {
    if (isOpen) {
      const remedy = "Await each tx.transaction() before the next, and nest on the handle that it gives.";
      throw new WirepactError("invalid_argument", `This transaction already has a savepoint open. ${remedy}`);
    }
    isOpen = true;
    const name = `wirepact_${++savepoints.count}`;
    const { handle, kill } = handleOn(client);
    try {
      await client.query(`SAVEPOINT ${name}`);
      const result = await work(await handleOver(root, handle));
      kill();
      await client.query(`RELEASE ${name}`);
      return result;
    } catch (error) {
      kill();
      await client.query(`ROLLBACK TO ${name}`).catch(() => {});
      throw error;
    } finally {
      isOpen = false;
    }
  };
}

/** Sees each of the user's own transaction callbacks start and end. */
export function watchTransactions(root: DrizzleSession): void {
  if (watched.has(root)) return;
  watched.add(root);
  const begin = root.transaction.bind(root);
  root.transaction = (work, config) =>
    begin(async (tx) => {
      const session = sessionOf(tx) as DrizzleSession;
      usable.add(session);
      try {
        return await work(tx);
      } finally {
        usable.delete(session);
      }
    }, config);
}
