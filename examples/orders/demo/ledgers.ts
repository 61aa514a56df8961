import Database from "better-sqlite3";
import pg from "pg";

const owners = {
  orders: "shop",
  reviews: "shop",
  invoices: "billing",
  bookings: "billing",
  payments: "billing",
  shipments: "shipping",
} as const;
export type Table = keyof typeof owners;
export type Service = (typeof owners)[Table];

export type Location = { readonly file: string } | { readonly url: string };

interface Reader {
  all(sql: string): Promise<unknown[]>;
  close(): unknown;
}

/** Reads the three services' own tables, straight from their databases and without Wirepact. */
export class Ledgers {
  readonly #locate: (service: Service) => Location;
  readonly #open = new Map<Service, Reader>();

  constructor(locate: (service: Service) => Location) {
    this.#locate = locate;
  }

  /** In the order in which they were written. */
  rows<Row>(table: Table, columns: string): Promise<Row[]> {
    return this.#reader(table).all(`SELECT ${columns} FROM ${table} ORDER BY id`) as Promise<Row[]>;
  }

  async count(table: Table, where = "true"): Promise<number> {
    const [row] = await this.#reader(table).all(`SELECT count(*) AS count FROM ${table} WHERE ${where}`);
    return Number((row as { count: unknown }).count);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map((reader) => reader.close()));
  }

  #reader(table: Table): Reader {
    const service = owners[table];
    const reader = this.#open.get(service) ?? readerAt(this.#locate(service));
    this.#open.set(service, reader);
    return reader;
  }
}

function readerAt(location: Location): Reader {
  if ("file" in location) {
    const db = new Database(location.file, { readonly: true });
    return { all: async (sql) => db.prepare(sql).all(), close: () => db.close() };
  }
  // The pool replaces an idle connection that breaks, and a query reports a server that is gone.
  const pool = new pg.Pool({ connectionString: location.url, max: 1 }).on("error", () => {});
  return { all: async (sql) => (await pool.query(sql)).rows, close: () => pool.end() };
}
