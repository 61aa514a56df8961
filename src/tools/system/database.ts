import { statSync } from "node:fs";
import { json } from "../../codec/json.ts";
import { msgpack } from "../../codec/msgpack/index.ts";
import { isWirepactError, messageOf, WirepactError } from "../../contract/errors.ts";
import { durable } from "../../durable/durable.ts";
import type { Operator } from "../../durable/operator/operator.ts";
import type { Survey } from "../../durable/ports/reports.ts";
import type { AppStore, Store } from "../../durable/ports/store.ts";
import { postgres } from "../../durable/stores/postgres/store.ts";
import { migrateSchema, survey as surveyPostgres } from "../../durable/stores/postgres/tables/survey.ts";
import { checkSchemaVersion } from "../../durable/stores/schema-version.ts";
import { type SqliteStore, sqlite } from "../../durable/stores/sqlite/store.ts";
import { migrate as migrateSqlite } from "../../durable/stores/sqlite/tables/migrations.ts";
import { survey as surveySqlite } from "../../durable/stores/sqlite/tables/survey.ts";
import { ignore } from "../../flow/ignore.ts";
import type { Logger } from "../../flow/logger.ts";
import { realPause } from "../../flow/real-time.ts";
import { type App, createApp } from "../../runtime/app/app.ts";
import type { Address } from "./address.ts";

/** One app of a database, as an operator sees it. */
export interface StoredApp {
  readonly app: string;
  /** The database's label. */
  readonly database: string;
  readonly operator: Operator;
  /** Runs work on its own view of the app's store. */
  withStore<Result>(work: (store: AppStore) => Promise<Result>): Promise<Result>;
}

/** Those that a stored message may be in. */
export const codecs = [msgpack, json];

/** SQLite answers without yielding, so a long job calls this to let timers and requests in. */
export function breathe(): Promise<void> {
  return realPause(0);
}

interface Driver {
  survey(): Promise<Survey>;
  /** It never migrates. */
  store(): Store;
  migrate(): Promise<void>;
  /** For a file: what changes when another takes its place. */
  identity?(): string;
  close(): void | Promise<void>;
}

const silent: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** A database seen from outside. Its apps are opened with no workers and no remote, so none joins its cluster. */
export class Database {
  readonly address: Address;
  readonly schema: string;
  readonly #driver: Driver;
  readonly #opened = new Map<string, { readonly member: StoredApp; readonly running: App }>();
  /** It rises each time that another file takes this one's place. */
  generation = 0;
  #identity: string | undefined;
  #visitors = 0;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(address: Address, schema: string) {
    this.address = address;
    this.schema = schema;
    this.#driver = address.kind === "sqlite" ? sqliteDriver(address.source) : postgresDriver(address.source, schema);
  }

  survey(): Promise<Survey> {
    return this.#naming(() => this.#driver.survey());
  }

  migrate(): Promise<void> {
    return this.#naming(() => this.#driver.migrate());
  }

  /** The apps that it has now. */
  members(): Promise<StoredApp[]> {
    return this.#naming(async () => {
      const { version, wantedVersion, isCurrent, apps } = await this.#driver.survey();
      checkSchemaVersion(version, wantedVersion, true);
      if (!isCurrent) {
        const where = this.address.kind === "postgres" ? ` in the schema "${this.schema}"` : "";
        const fault =
          version === 0
            ? `It holds no Wirepact store${where}.`
            : `Its schema, at version ${version}, is older than this command. Run: wirepact migrate`;
        throw new WirepactError("schema_version", fault);
      }
      for (const app of apps) if (!this.#opened.has(app)) await this.#open(app);
      return apps.flatMap((app) => this.#opened.get(app)?.member ?? []);
    });
  }

  /**
   * For a process that runs long. A SQLite file is open only while there are visits: a connection that stayed would go
   * on reading a file that had been replaced, and would keep its log alive, to be laid over the new file.
   */
  async visit<Result>(work: (members: StoredApp[]) => Promise<Result>): Promise<Result> {
    this.#visitors++;
    try {
      return await work(await this.#inTurn(() => this.#enter()));
    } finally {
      this.#visitors--;
      if (this.address.kind === "sqlite") await this.#inTurn(async () => this.#visitors === 0 && this.close());
    }
  }

  async close(): Promise<void> {
    const opened = [...this.#opened.values()];
    this.#opened.clear();
    for (const { running } of opened) await running.stop({ timeoutMs: 1000 });
    await this.#driver.close();
  }

  async #enter(): Promise<StoredApp[]> {
    const identity = await this.#naming(async () => this.#driver.identity?.());
    if (identity !== (this.#identity ?? identity)) {
      this.generation++;
      await this.close();
    }
    this.#identity = identity;
    return this.members();
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(ignore);
    return result;
  }

  async #open(app: string): Promise<void> {
    const operator = durable({ store: this.#driver.store() });
    // An app reads JSON as well as its own codec.
    const running = createApp({ name: app, transports: [operator], codec: msgpack, logger: silent });
    await running.start({ workers: false });
    const withStore: StoredApp["withStore"] = (work) =>
      this.#naming(async () => {
        const view = await this.#driver.store().open(app, silent);
        return work(view).finally(() => view.close({ release: false }));
      });
    this.#opened.set(app, { member: { app, database: this.address.label, operator, withStore }, running });
  }

  async #naming<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (cause) {
      const code = isWirepactError(cause) ? cause.code : "unavailable";
      throw new WirepactError(code, `${this.address.label}: ${messageOf(cause)}`, { cause });
    }
  }
}

function sqliteDriver(path: string): Driver {
  let opened: SqliteStore | undefined;
  const store = (): SqliteStore => (opened ??= sqlite(path, { migrate: false }));
  function identity(): string {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats === undefined) throw new WirepactError("not_found", "There is no such file.");
    if (!stats.isFile()) throw new WirepactError("invalid_config", "It is not a file. Name the database itself.");
    return `${stats.dev} ${stats.ino}`;
  }
  return {
    store,
    identity,
    async survey(): Promise<Survey> {
      identity();
      return surveySqlite(path);
    },
    migrate: () => store().transaction((db) => migrateSqlite(db, true)),
    close: () => opened?.close(),
  };
}

function postgresDriver(url: string, schema: string): Driver {
  const store = postgres(url, { schema, migrate: false });
  return {
    store: () => store,
    survey: () => surveyPostgres(store.pool, schema),
    migrate: () => migrateSchema(store.pool, schema),
    close: () => store.close(),
  };
}
