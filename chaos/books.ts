import { statSync } from "node:fs";
import { type App, createApp } from "wirepact";
import { type Durable, durable, type Status } from "wirepact/durable";
import { postgres } from "wirepact/postgres";
import { sqlite } from "wirepact/sqlite";
import { type Database, onPostgres, onSqlite } from "../examples/orders/database.ts";
import { backUp, putBack } from "./backup.ts";
import { acknowledged } from "./conduct.ts";
import { type Charge, chargeOf, type Gap, type Holdings } from "./gap.ts";
import type { AppHistory, DeadLetter } from "./history.ts";
import type { Evidence } from "./jobs/job.ts";
import { jobTables } from "./jobs/jobs.ts";
import { readDeeds } from "./journal.ts";
import type { StoreAddress } from "./replica/protocol.ts";
import { connectSql, type Sql } from "./sql.ts";
import { type AppName, keyCount, tables } from "./topology.ts";

const sizeSql = {
  sqlite: `SELECT sum((SELECT pgsize FROM dbstat WHERE name = s.name AND aggregate = 1)) AS n FROM sqlite_schema s
    WHERE tbl_name LIKE 'wirepact%' AND tbl_name NOT LIKE '%dead_letters'`,
  postgres: `SELECT sum(pg_total_relation_size(oid)) AS n FROM pg_class
    WHERE relnamespace = 'wirepact'::regnamespace AND relkind = 'r' AND relname <> 'dead_letters'`,
};

/** One app, seen from outside: its business tables, its journal and the operator's API. */
export class Books {
  readonly #name: AppName;
  readonly #address: StoreAddress;
  readonly #journal: string;
  readonly #app: App;
  readonly #bus: Durable;
  readonly #sql: Sql;

  static create(name: AppName, address: StoreAddress, journal: string): Promise<Books> {
    return Books.#open(name, address, journal, (db) => db.setUp((id) => tables(address.kind, id) + jobTables));
  }

  static async #open(
    name: AppName,
    address: StoreAddress,
    journal: string,
    prepare?: (db: Database) => Promise<void>,
  ): Promise<Books> {
    const db: Database = address.kind === "sqlite" ? onSqlite(sqlite(address.at)) : onPostgres(postgres(address.at));
    await prepare?.(db);
    const bus = durable({ store: db.store });
    const app = createApp({ name, transports: [bus], logger: { debug() {}, info() {}, warn() {}, error() {} } });
    await app.start({ workers: false });
    return new Books(name, address, journal, app, bus);
  }

  private constructor(name: AppName, address: StoreAddress, journal: string, app: App, bus: Durable) {
    this.#name = name;
    this.#address = address;
    this.#journal = journal;
    this.#app = app;
    this.#bus = bus;
    this.#sql = connectSql(address);
  }

  get evidence(): Evidence {
    return { sql: this.#sql, journal: `${this.#journal}.jobs` };
  }

  count(from: string): Promise<number> {
    return this.#number(`SELECT count(*) AS n FROM ${from}`);
  }

  async uids(from: string): Promise<string[]> {
    return (await this.#sql.query<{ uid: string }>(`SELECT uid FROM ${from}`)).map(({ uid }) => uid);
  }

  /** Those that have committed a row. */
  async libraries(): Promise<string[]> {
    const sql = "SELECT library FROM sent UNION SELECT library FROM handled";
    return (await this.#sql.query<{ library: string }>(sql)).map(({ library }) => library);
  }

  status(): Promise<Status> {
    return this.#bus.status({ exact: true });
  }

  async history(): Promise<AppHistory> {
    return {
      sent: await this.#sql.query('SELECT uid, key, seq, fate, library, sent_at AS "sentAt" FROM sent'),
      handled: await this.#sql.query("SELECT origin, uid, at, library FROM handled ORDER BY id"),
      faults: await this.#sql.query("SELECT origin, uid, subscriber, at FROM faults"),
      asides: await this.#asides(),
      deeds: readDeeds(this.#journal),
      deadLetters: await this.#deadLetters(),
    };
  }

  /** It is whole only while no replica runs. */
  async holdings(): Promise<Holdings> {
    return { ...(await this.history()), waiting: await this.#waiting() };
  }

  backUp(path: string): Promise<void> {
    return backUp(this.#address, path);
  }

  /** Closes these books, and resolves to those of the restored store. */
  async restore(path: string): Promise<Books> {
    await this.close();
    await putBack(this.#address, path);
    return Books.#open(this.#name, this.#address, this.#journal);
  }

  /** Whether every standalone publish that was acknowledged has been handled. */
  async hasAllAsides(gap: Gap): Promise<boolean> {
    const owed = acknowledged(readDeeds(this.#journal), gap);
    const found = new Set((await this.#asides()).map(({ uid }) => uid));
    return owed.every((uid) => found.has(uid));
  }

  /** For the soak. Dead letters are left out, since they stay until an operator removes them. */
  async sizes(): Promise<{ tableBytes: number; walBytes?: number }> {
    const { kind, at } = this.#address;
    const tableBytes = await this.#number(sizeSql[kind]);
    return kind === "sqlite" ? { tableBytes, walBytes: statSync(`${at}-wal`).size } : { tableBytes };
  }

  async close(): Promise<void> {
    await this.#sql.close();
    await this.#app.stop();
  }

  #asides(): Promise<{ uid: string }[]> {
    return this.#sql.query("SELECT uid FROM asides");
  }

  async #waiting(): Promise<Charge[]> {
    const search = (text: string): ReturnType<Durable["search"]> => this.#bus.search(text, { limit: 1000 });
    // Every message has a field of this name. Too many for one search are found key by key.
    let pages = [await search("uid")];
    if (!pages[0]?.isComplete) {
      pages = [await search("batcher")];
      for (let key = 1; key <= keyCount; key++) pages.push(await search(`k${key}`));
    }
    if (pages.some(({ isComplete }) => !isComplete)) throw new Error(`Too much waits at ${this.#name} to list it.`);
    return pages
      .flatMap(({ items }) => items)
      .flatMap(({ stage, lane, event, origin, data }) => {
        const { uid } = data as { uid: string };
        if (event.startsWith("chaos.aside.")) return chargeOf.aside(uid);
        // A job's message has no uid, and a restore excuses nothing about it.
        if (stage !== "inbox" || uid === undefined) return [];
        return lane === "faults" ? chargeOf.fault(uid, origin) : chargeOf.message(uid);
      });
  }

  async #number(text: string): Promise<number> {
    const [row] = await this.#sql.query<{ n: number | string }>(text);
    return Number(row?.n);
  }

  async #deadLetters(): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.#bus.deadLetters.list({ limit: 1000, cursor });
      for (const { origin, data, reason, outcome } of page.items) {
        letters.push({ origin, uid: String((data as { uid?: string } | undefined)?.uid), reason, outcome });
      }
      cursor = page.cursor;
    } while (cursor !== undefined);
    return letters;
  }
}
