import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { Database } from "better-sqlite3";
import { WirepactError } from "../../../contract/errors.ts";
import { checkOptions } from "../../../contract/options.ts";
import { isAsyncFunction } from "../../../flow/maybe.ts";
import { storeTransaction, type TransactionOptions } from "../../../runtime/handler/transaction-scope.ts";
import type { NotPromise } from "../../../runtime/subscribe/types.ts";
import type { AppStore, Store } from "../../ports/store.ts";
import { Commits } from "./connection/commits.ts";
import { Connection } from "./connection/connection.ts";
import type { Session } from "./connection/session.ts";
import { asyncRefusal } from "./connection/shared-commit.ts";
import { Wakes } from "./connection/wakes.ts";
import { deadLettersOf } from "./dead-letters.ts";
import { deliveriesOf } from "./deliveries.ts";
import { holdsOf } from "./holds.ts";
import { copiesOf } from "./inbox/copies.ts";
import { inboxOf } from "./inbox/inbox.ts";
import { instancesOf } from "./instances.ts";
import { groupsOf } from "./jobs/groups.ts";
import { runsOf } from "./jobs/runs.ts";
import { schedulesOf } from "./jobs/schedules.ts";
import { slotsOf } from "./jobs/slots.ts";
import { versionsOf } from "./jobs/versions.ts";
import { limitingOf } from "./limits/limits.ts";
import { outboxOf } from "./outbox.ts";
import { reportsOf } from "./reports.ts";
import { routesOf } from "./routes.ts";
import { migrate } from "./tables/migrations.ts";

export interface SqliteOptions {
  /** False only verifies the schema at start. Default: true. */
  readonly migrate?: boolean;
}

export interface SqliteStore extends Store<Database, true> {
  /** The connection, for your own tables. One that the store opened closes with its last app, and reopens if used. */
  readonly db: Database;
  /**
   * Runs a synchronous callback atomically, and resolves with its result once that is committed. Callbacks queued
   * together share one commit; one that throws undoes only itself.
   */
  transaction<Result>(
    work: (tx: Database) => Result & NotPromise<Result>,
    options?: TransactionOptions,
  ): Promise<Result>;
  /** Closes a connection that the store opened and no app is using. An app's `stop()` does this too. */
  close(): void;
}

/** A store in a SQLite database, in WAL mode with `synchronous=FULL`. A Database that you pass is never closed. */
export function sqlite(source: string | Database, options: SqliteOptions = {}): SqliteStore {
  checkOptions("sqlite()", options, { migrate: "boolean" });
  const isUsable = typeof source === "string" ? source.trim() !== "" : typeof source?.prepare === "function";
  if (!isUsable) throw new WirepactError("invalid_config", "sqlite() takes a file path or a better-sqlite3 Database.");
  return new Sqlite(source, options.migrate ?? true);
}

class Sqlite implements SqliteStore {
  readonly name = "sqlite";
  readonly transactions = { isSync: true } as const;
  readonly #source: string | Database;
  readonly #mayMigrate: boolean;
  readonly #sessions = new Set<Session>();
  #open: Pick<Session, "sql" | "commits"> | undefined;

  constructor(source: string | Database, mayMigrate: boolean) {
    this.#source = source;
    this.#mayMigrate = mayMigrate;
    this.#connect();
  }

  get db(): Database {
    return this.#connect().sql.db;
  }

  transaction<Result>(work: (tx: Database) => Result, options: TransactionOptions = {}): Promise<Result> {
    if (isAsyncFunction(work)) return Promise.reject(asyncRefusal());
    const transact = (enter: (tx: Database) => unknown): Promise<unknown> => {
      const { sql, commits } = this.#connect();
      // The callback runs later, beside other callers', and must still see its own caller's context.
      const caller = new AsyncResource("WirepactTransaction");
      return commits.write(() => caller.runInAsyncScope(enter, undefined, sql.tx));
    };
    return storeTransaction(this.transactions, transact, work, options) as Promise<Result>;
  }

  async open(app: string): Promise<AppStore> {
    const { sql, commits } = this.#connect();
    const session: Session = { app, sql, commits, wakes: new Wakes(sql, app) };
    this.#sessions.add(session);
    const close = async ({ release }: { release: boolean }): Promise<void> => {
      session.wakes.stop();
      this.#sessions.delete(session);
      if (release) this.close();
    };
    const id = await idOf(session, this.#mayMigrate).catch(async (error: unknown) => {
      await close({ release: false });
      throw error;
    });
    return {
      id,
      sharesTransactions: true,
      outbox: outboxOf(session),
      versions: versionsOf(session),
      slots: slotsOf(session),
      deliveries: deliveriesOf(session),
      inbox: { ...inboxOf(session), ...limitingOf(session) },
      routes: routesOf(session),
      groups: groupsOf(session),
      copies: copiesOf(session),
      runs: runsOf(session),
      schedules: schedulesOf(session),
      instances: instancesOf(session),
      deadLetters: deadLettersOf(session),
      holds: holdsOf(session),
      reports: reportsOf(session),
      watch: (listener) => session.wakes.watch(listener),
      close,
    };
  }

  close(): void {
    if (this.#sessions.size > 0) return;
    this.#open?.commits.finish();
    if (typeof this.#source !== "string") return;
    this.#open?.sql.db.close();
    this.#open = undefined;
  }

  #connect(): Pick<Session, "sql" | "commits"> {
    if (this.#open === undefined) {
      const sql = typeof this.#source === "string" ? Connection.open(this.#source) : Connection.adopt(this.#source);
      const commits = new Commits(sql, () => {
        for (const { wakes } of this.#sessions) wakes.send();
      });
      this.#open = { sql, commits };
    }
    return this.#open;
  }
}

/** Where nothing needs writing it takes no lock, so an operator can look into a database whose writer is stuck. */
async function idOf({ app, sql, commits }: Session, mayMigrate: boolean): Promise<string> {
  const known = (): string | undefined => {
    migrate(sql.db, mayMigrate);
    return sql.value<string>("SELECT store_id FROM wirepact_apps WHERE app = ?", app);
  };
  const enrol = (): string => {
    const id = known() ?? randomUUID();
    sql.run("INSERT OR IGNORE INTO wirepact_apps VALUES (?, ?)", app, id);
    return id;
  };
  return (mayMigrate ? undefined : await commits.read(known)) ?? commits.write(enrol);
}
