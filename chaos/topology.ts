export const apps = ["north", "south", "hub"] as const;
export type AppName = (typeof apps)[number];

export interface Route {
  readonly origin: AppName;
  readonly subscriber: AppName;
  /** Whether the handler's write commits with its settlement, and so must happen once. */
  readonly isTransactional: boolean;
}

/**
 * North and south publish the same event, with the same keys and the same group for faults, so a fault has a wrong app
 * to go to. The hub's handler answers some orders with a receipt, which both of them take.
 */
export const routes: readonly Route[] = [
  { origin: "north", subscriber: "hub", isTransactional: true },
  { origin: "south", subscriber: "hub", isTransactional: true },
  { origin: "hub", subscriber: "north", isTransactional: true },
  { origin: "hub", subscriber: "south", isTransactional: false },
];

/** How a visiting process differs from its app's replicas. Each publishes as they do. */
export const variants = ["noRemote", "noWorkers", "noGroup"] as const;
export type Variant = (typeof variants)[number];

/** How many keys each publishing app uses. They are k1, k2 and so on. */
export const keyCount = 500;

export type StoreKind = "sqlite" | "postgres";

const postgresLibraries = ["pg", "Kysely", "Drizzle", "Knex", "Prisma"] as const;
export type LibraryName = (typeof postgresLibraries)[number] | "better-sqlite3";

export function librariesOn(store: StoreKind): readonly LibraryName[] {
  return store === "sqlite" ? ["better-sqlite3"] : postgresLibraries;
}

/**
 * The ways in which a transactional handler misbehaves, and what must follow. Other handlers do not misbehave.
 *
 * - `publish` calls plain `publish` and fails once: `in_transaction` and no event, or on SQLite one event.
 * - `nested` calls `store.transaction`: `in_transaction`, and no row.
 * - `batcher` starts a standalone batch that a stranger joins, and fails: each acknowledged event is handled once.
 * - `commit` and `rollback` run that statement: one `unknown` dead letter, and no row unless SQLite committed it.
 * - `veto` has its commit refused by a deferred check: one `failed` dead letter, and no row.
 * - `lazy` returns a query that has not begun: one row.
 * - `sibling` throws from one branch of `Promise.all` while another writes and publishes: nothing from that branch.
 * - `contest` feeds a serializable handler that loses to another write: a serialization failure, and then one row.
 * - `role` ends under a role that may touch no table: one row.
 */
const sqliteMisdeeds = ["publish", "nested", "batcher", "commit", "rollback", "veto"] as const;
const misdeeds = [...sqliteMisdeeds, "lazy", "sibling", "contest", "role"] as const;
export type Misdeed = (typeof misdeeds)[number];

export function misdeedsOn(store: StoreKind): readonly Misdeed[] {
  return store === "sqlite" ? sqliteMisdeeds : misdeeds;
}

/**
 * What handlers do with a message: take it, fail once, fail on every attempt, refuse it as permanent, block the event
 * loop past the lease on every attempt, or misbehave.
 */
export const fates = ["ok", "flaky", "failing", "refused", "blocking", ...misdeeds] as const;
export type Fate = (typeof fates)[number];

export function isMisdeed(fate: Fate): fate is Misdeed {
  return misdeeds.some((misdeed) => misdeed === fate);
}

/** The outcome of the dead letter that a message must become, if it must become one. */
export function doomOf(fate: Fate, isTransactional: boolean): "failed" | "unknown" | undefined {
  if (fate === "failing" || fate === "refused") return "failed";
  if (!isTransactional) return undefined;
  if (fate === "commit" || fate === "rollback") return "unknown";
  return fate === "veto" ? "failed" : undefined;
}

/** Names what a misdeed writes or publishes besides the handler's own row. */
export function asideOf(misdeed: Misdeed, uid: string): string {
  return `${misdeed}/${uid}`;
}

/** A row of `vetoes` makes its transaction fail at the commit, on PostgreSQL with the SQLSTATE that it holds. */
const vetoes = {
  sqlite: "CREATE TABLE vetoes (state text REFERENCES contests DEFERRABLE INITIALLY DEFERRED);",
  postgres: `CREATE TABLE vetoes (state text);
    CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN RAISE 'This failure is part of the load.' USING ERRCODE = NEW.state; END $$;
    CREATE CONSTRAINT TRIGGER veto AFTER INSERT ON vetoes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION veto();`,
};

/** The business tables. Those that the checker reads have no unique column, so a duplicate shows as a second row. */
export function tables(store: StoreKind, id: string): string {
  return `
    CREATE TABLE counters (key text PRIMARY KEY, seq integer);
    CREATE TABLE sent (uid text, key text, seq integer, fate text, sent_at double precision, library text);
    CREATE TABLE handled (
      ${id}, origin text, uid text, fate text, sent_at double precision, at double precision, library text);
    CREATE TABLE faults (origin text, uid text, subscriber text, sent_at double precision, at double precision);
    CREATE TABLE asides (uid text);
    CREATE TABLE contests (uid text PRIMARY KEY);
    ${vetoes[store]}
    CREATE INDEX sent_by_time ON sent (sent_at);
    CREATE INDEX handled_by_time ON handled (sent_at);`;
}
