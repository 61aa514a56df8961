import type { Pool, PoolClient } from "pg";
import { WirepactError } from "../../../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../../../contract/options.ts";
import { guard, type OwnPool, openPool } from "../../../flow/drivers/pg-pools.ts";
import type { Logger } from "../../../flow/logger.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import { currentScope } from "../../../runtime/handler/scope.ts";
import { storeTransaction, type TransactionOptions } from "../../../runtime/handler/transaction-scope.ts";
import type { AppStore, Store } from "../../ports/store.ts";
import type { Adapter } from "./adapters/adapter.ts";
import { pgAdapter } from "./adapters/pg.ts";
import { Commits } from "./connection/commits.ts";
import { Connections, longAnswerMs } from "./connection/connections.ts";
import { type Enrolment, Session } from "./connection/session.ts";
import { checkSettings } from "./connection/settings.ts";
import { Wakes } from "./connection/wakes.ts";
import { deadLettersOf } from "./dead-letters.ts";
import { deliveriesOf } from "./deliveries.ts";
import { holdsOf } from "./holds.ts";
import { inboxOf } from "./inbox.ts";
import { instancesOf } from "./instances.ts";
import { copiesOf } from "./jobs/copies.ts";
import { groupsOf } from "./jobs/groups.ts";
import { runsOf } from "./jobs/runs.ts";
import { schedulesOf } from "./jobs/schedules.ts";
import { slotsOf } from "./jobs/slots.ts";
import { versionsOf } from "./jobs/versions.ts";
import { joinOf } from "./joining.ts";
import { outboxOf } from "./outbox.ts";
import { reportsOf } from "./reports.ts";
import { routesOf } from "./routes.ts";
import { defaultSchema, migrate, schemaSql } from "./tables/migrations.ts";
import { Handlers } from "./transactions/handlers.ts";
import { Nesting } from "./transactions/nesting.ts";
import { PoolShares } from "./transactions/pool-shares.ts";
import { Transactor } from "./transactions/transactor.ts";

export interface PostgresOptions<Tx = PoolClient> {
  /** The library whose transactions `publishIn` takes and `ctx.tx` gives. Default: pg. */
  readonly adapter?: Adapter<Tx>;
  /** The schema that holds Wirepact's tables and functions. Default: `wirepact`. */
  readonly schema?: string;
  /** False only verifies the schema at start. Default: true. */
  readonly migrate?: boolean;
  /** A subscription's transactional handlers that would wait for a connection share a transaction. Default: false. */
  readonly shareTransactions?: boolean;
}

const knownOptions: KnownOptions<PostgresOptions> = {
  adapter: true,
  schema: true,
  migrate: "boolean",
  shareTransactions: "boolean",
};

export interface PostgresStore<Tx = PoolClient> extends Store<Tx, false> {
  /** The pool, for your own tables. One that the store opened closes with its last app, and reopens if used. */
  readonly pool: Pool;
  /** Runs a callback in a transaction, and resolves with its result once that is committed. If it throws, nothing is. */
  transaction<Result>(work: (tx: Tx) => Result | PromiseLike<Result>, options?: TransactionOptions): Promise<Result>;
  /** Closes a pool that the store opened and no app is using. An app's `stop()` does this too. */
  close(): Promise<void>;
}

/** Connections for one app's background work. It has one more for its lease, and one to listen on. */
const workConnections = 3;
const lastWakeMs = 250;

/** A store in a PostgreSQL database, which any number of replicas share. A Pool that you pass is never closed. */
export function postgres<Tx = PoolClient>(source: string | Pool, options: PostgresOptions<Tx> = {}): PostgresStore<Tx> {
  checkOptions("postgres()", options, knownOptions);
  const isUsable =
    typeof source === "string"
      ? /^postgres(ql)?:\/\//i.test(source.trim())
      : typeof source?.connect === "function" && typeof source.options?.max === "number";
  if (!isUsable) throw new WirepactError("invalid_config", "postgres() takes a postgres:// URL or a pg Pool.");
  const { adapter } = options;
  if (adapter !== undefined && typeof adapter?.begin !== "function") {
    throw new WirepactError(
      "invalid_config",
      "The adapter is not one. Call the adapter's function with your database.",
    );
  }
  return new Postgres(source, options);
}

class Postgres<Tx> implements PostgresStore<Tx> {
  readonly name = "postgres";
  readonly transactions = { isSync: false } as const;
  readonly #source: string | Pool;
  readonly #schema: string;
  readonly #mayMigrate: boolean;
  readonly #shares: boolean;
  readonly #transactor: Transactor<Tx>;
  readonly #nesting = new Nesting();
  #own: OwnPool | undefined;
  #apps = 0;

  constructor(source: string | Pool, options: PostgresOptions<Tx>) {
    const { adapter, schema = defaultSchema, migrate = true, shareTransactions = false } = options;
    schemaSql(schema);
    this.#source = typeof source === "string" ? source.trim() : guard(source);
    this.#schema = schema;
    this.#mayMigrate = migrate;
    this.#shares = shareTransactions;
    this.#transactor = new Transactor(adapter ?? (pgAdapter(() => this.pool) as Adapter<unknown> as Adapter<Tx>));
  }

  get pool(): Pool {
    if (typeof this.#source !== "string") return this.#source;
    this.#own ??= openPool({ connectionString: this.#source, allowExitOnIdle: true });
    return this.#own.pool;
  }

  get #poolSize(): number {
    return this.#transactor.adapter.poolSize ?? this.pool.options.max;
  }

  transaction<Result>(
    work: (tx: Tx) => Result | PromiseLike<Result>,
    options: TransactionOptions = {},
  ): Promise<Result> {
    const outer = currentScope().transaction;
    const transact = (enter: (tx: Tx) => unknown): Promise<unknown> => {
      const run = (): Promise<unknown> => this.#transactor.run(enter, options.isolation);
      const isNested = outer?.state === "open" && outer.transactions === this.transactions;
      return isNested ? this.#nesting.run(outer, this.#poolSize, run) : run();
    };
    return storeTransaction(this.transactions, transact, work, options) as Promise<Result>;
  }

  async open(app: string, _: Logger, signal?: AbortSignal): Promise<AppStore> {
    const { pool } = this;
    const [work, renewals] = [new Connections(pool, workConnections), new Connections(pool, 1)];
    this.#apps++;
    const giveUp = (): void => void work.close();
    signal?.addEventListener("abort", giveUp);
    const enrolling = this.#enrol(app, work).finally(() => signal?.removeEventListener("abort", giveUp));
    const enrolment = await enrolling.catch(async (error: unknown) => {
      this.#apps--;
      await work.close();
      throw error;
    });
    renewals.mustSetIsolation = work.mustSetIsolation;
    const session = new Session(app, schemaSql(this.#schema), enrolment, work);
    const commits = new Commits(session);
    const shares = PoolShares.of(pool, this.#poolSize);
    const handlers = new Handlers(session, this.#transactor, shares, this.#shares);
    let wakes: Wakes | undefined;
    let closed: Promise<void> | undefined;

    const close = async (release: boolean): Promise<void> => {
      session.listener = undefined;
      handlers.close();
      await finishesBefore(commits.stop(), AbortSignal.timeout(lastWakeMs));
      this.#apps--;
      await Promise.all([wakes?.stop(), work.close(), renewals.close(), release && this.close()]);
    };
    const join = joinOf(session, this.#transactor, commits);
    return {
      id: enrolment.storeId,
      reserveTransactions: handlers.reserve,
      sharesTransactions: this.#shares,
      outbox: outboxOf(session, join, commits),
      versions: versionsOf(session),
      slots: slotsOf(session, join, commits),
      deliveries: deliveriesOf(session),
      inbox: inboxOf(session, handlers.transact, !work.mustSetIsolation),
      routes: routesOf(session),
      groups: groupsOf(session),
      copies: copiesOf(session),
      runs: runsOf(session, handlers.transact),
      schedules: schedulesOf(session, commits),
      instances: instancesOf(session, renewals),
      deadLetters: deadLettersOf(session),
      holds: holdsOf(session),
      reports: reportsOf(session),
      watch(listener): void {
        session.listener = listener;
        wakes ??= new Wakes(session, pool);
      },
      close({ release }): Promise<void> {
        closed ??= close(release);
        return closed;
      },
    };
  }

  async close(): Promise<void> {
    if (this.#apps > 0) return;
    const own = this.#own;
    this.#own = undefined;
    await own?.close();
  }

  #enrol(app: string, connections: Connections): Promise<Enrolment> {
    const apps = `${schemaSql(this.#schema)}.apps`;
    return connections.transaction(async (run) => {
      await checkSettings(run);
      const [[isolation] = []] = await run("SHOW default_transaction_isolation");
      connections.mustSetIsolation = isolation !== "read committed";
      await migrate(run, this.#schema, this.#mayMigrate);
      const knownSql = `SELECT id, store_id, current_database() FROM ${apps} WHERE name = $1`;
      // A known app writes nothing here, so an operator's role may be one that only reads.
      if ((await run(knownSql, [app])).length === 0) {
        await run(`INSERT INTO ${apps} (name) VALUES ($1) ON CONFLICT DO NOTHING`, [app]);
      }
      const [[id, storeId, database] = []] = await run(knownSql, [app]);
      return { appId: Number(id), storeId: storeId as string, database: database as string };
    }, longAnswerMs);
  }
}
