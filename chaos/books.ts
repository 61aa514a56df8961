import { statSync } from "node:fs";
import { type App, createApp } from "wirepact";
import { type Durable, durable, type Status } from "wirepact/durable";
import { postgres } from "wirepact/postgres";
import { sqlite } from "wirepact/sqlite";
import { type Database, onPostgres, onSqlite } from "../examples/orders/database.ts";
import type { AppHistory, DeadLetter } from "./checker.ts";
import { acknowledged } from "./conduct.ts";
import { readDeeds } from "./journal.ts";
import type { StoreAddress } from "./replica/protocol.ts";
import { connectSql, type Sql } from "./sql.ts";
import { type AppName, tables } from "./topology.ts";

const sizeSql = {
  sqlite: `SELECT sum((SELECT pgsize FROM dbstat WHERE name = s.name AND aggregate = 1)) AS n FROM sqlite_schema s
    WHERE tbl_name LIKE 'wirepact%' AND tbl_name NOT LIKE '%dead_letters'`,
  postgres: `SELECT sum(pg_total_relation_size(oid)) AS n FROM pg_class
    WHERE relnamespace = 'wirepact'::regnamespace AND relkind = 'r' AND relname <> 'dead_letters'`,
};

/** One app, seen from outside: its business tables, its journal and the operator's API. */
export class Books {
  readonly #address: StoreAddress;
  readonly #journal: string;
  readonly #app: App;
  readonly #bus: Durable;
  readonly #sql: Sql;

  static async open(name: AppName, address: StoreAddress, journal: string): Promise<Books> {
    const db: Database = address.kind === "sqlite" ? onSqlite(sqlite(address.at)) : onPostgres(postgres(address.at));
    await db.setUp((id) => tables(address.kind, id));
    const bus = durable({ store: db.store });
    const app = createApp({ name, transports: [bus], logger: { debug() {}, info() {}, warn() {}, error() {} } });
    await app.start({ workers: false });
    return new Books(address, journal, app, bus);
  }

  private constructor(address: StoreAddress, journal: string, app: App, bus: Durable) {
    this.#address = address;
    this.#journal = journal;
    this.#app = app;
    this.#bus = bus;
    this.#sql = connectSql(address);
  }

  async count(expression: string, from: string): Promise<number> {
    return this.#number(`SELECT count(${expression}) AS n FROM ${from}`);
  }

  /** Those that have committed a row. */
  async libraries(): Promise<string[]> {
    const sql = "SELECT library FROM sent UNION SELECT library FROM handled";
    return (await this.#sql.query<{ library: string }>(sql)).map(({ library }) => library);
  }

  status(): Promise<Status> {
    return this.#bus.status();
  }

  async history(): Promise<AppHistory> {
    return {
      sent: await this.#sql.query('SELECT uid, key, seq, fate, library, sent_at AS "sentAt" FROM sent'),
      handled: await this.#sql.query("SELECT origin, uid, at, library FROM handled ORDER BY id"),
      faults: await this.#sql.query("SELECT origin, uid, subscriber FROM faults"),
      asides: await this.#asides(),
      deeds: readDeeds(this.#journal),
      deadLetters: await this.#deadLetters(),
    };
  }

  /** Whether every standalone publish that was acknowledged has been handled. */
  async hasAllAsides(): Promise<boolean> {
    const owed = acknowledged(readDeeds(this.#journal));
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
