import { statSync } from "node:fs";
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
import type { Logger } from "../../flow/logger.ts";
import { type App, createApp } from "../../runtime/app/app.ts";
import type { Address } from "./address.ts";

/** One app of a database, as an operator sees it. */
export interface StoredApp {
  readonly app: string;
  /** The database's label. */
  readonly database: string;
  readonly operator: Operator;
  /** Runs work on its own view of the app's store. */
  withStore(work: (store: AppStore) => Promise<void>): Promise<void>;
}

interface Driver {
  survey(): Promise<Survey>;
  /** It never migrates. */
  store(): Store;
  migrate(): Promise<void>;
  close(): void | Promise<void>;
}

const ignore = (): void => {};
const silent: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** A database seen from outside. Its apps are opened with no workers and no remote, so none joins its cluster. */
export class Database {
  readonly address: Address;
  readonly schema: string;
  readonly #driver: Driver;
  readonly #opened = new Map<string, { readonly member: StoredApp; readonly running: App }>();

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

  async close(): Promise<void> {
    for (const { running } of this.#opened.values()) await running.stop({ timeoutMs: 1000 });
    await this.#driver.close();
  }

  async #open(app: string): Promise<void> {
    const operator = durable({ store: this.#driver.store() });
    // An app reads JSON as well as its own codec.
    const running = createApp({ name: app, transports: [operator], codec: msgpack, logger: silent });
    await running.start({ workers: false });
    const withStore: StoredApp["withStore"] = (work) =>
      this.#naming(async () => {
        const view = await this.#driver.store().open(app, silent);
        await work(view).finally(() => view.close({ release: false }));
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
  return {
    store,
    async survey(): Promise<Survey> {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats === undefined) throw new WirepactError("not_found", "There is no such file.");
      if (!stats.isFile()) throw new WirepactError("invalid_config", "It is not a file. Name the database itself.");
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
