// Copies a sleeping run's rows in SQL, since putting a million to sleep one by one takes many minutes.
import type { sqlite } from "wirepact/sqlite";

/** The id of the run that is copied. Those of the copies follow it, and no other run has a timer. */
export const firstSleeper = 1_000_000_000;

const perCommit = 20_000;

interface Copy {
  readonly table: string;
  /** Finds the original's rows. */
  readonly where: string;
  /** The columns that differ, as SQL in which `n` numbers the copy. One that is `undefined` takes its default. */
  readonly changes: Readonly<Record<string, string | undefined>>;
}

const original = `'${firstSleeper}'`;
const id = `CAST(${firstSleeper} + n AS text)`;

function runsAndSteps(prefix: string, seq: number): Copy[] {
  const seqOfCopy = `(SELECT seq FROM ${prefix}runs WHERE id = ${id})`;
  return [
    { table: `${prefix}runs`, where: `id = ${original}`, changes: { seq: undefined, id } },
    { table: `${prefix}run_steps`, where: `run = ${seq}`, changes: { run: seqOfCopy } },
  ];
}

/** `numbers` is a query for the column `n`. */
function insertOf({ table, where, changes }: Copy, columns: readonly string[], numbers: string): string {
  const kept = columns.filter((column) => !(column in changes) || changes[column] !== undefined);
  const values = kept.map((column) => changes[column] ?? `"${column}"`);
  return `WITH RECURSIVE numbers (n) AS (${numbers}), one AS MATERIALIZED (SELECT * FROM ${table} WHERE ${where})
    INSERT INTO ${table} ("${kept.join('", "')}") SELECT ${values.join()} FROM numbers CROSS JOIN one`;
}

function* batchesOf(count: number): Generator<string> {
  for (let first = 1; first <= count; first += perCommit) {
    yield `SELECT ${first} UNION ALL SELECT n + 1 FROM numbers WHERE n < ${Math.min(count, first + perCommit - 1)}`;
  }
}

export async function copyOnSqlite(store: ReturnType<typeof sqlite>, count: number): Promise<void> {
  const { db } = store;
  const numberOf = (query: string): number => db.prepare(query).pluck().get() as number;
  const timer: Copy = {
    table: "wirepact_outbox",
    where: `seq = ${numberOf(`SELECT seq FROM wirepact_outbox WHERE slot = ${original}`)}`,
    changes: { seq: undefined, slot: id, key: `replace(key, ${original}, ${id})` },
  };
  const copies = [
    ...runsAndSteps("wirepact_", numberOf(`SELECT seq FROM wirepact_runs WHERE id = ${original}`)),
    timer,
  ];
  const columnsOf = db.prepare("SELECT name FROM pragma_table_info(?)").pluck();
  for (const numbers of batchesOf(count)) {
    await store.transaction(() => {
      for (const copy of copies) db.exec(insertOf(copy, columnsOf.all(copy.table) as string[], numbers));
      db.exec("UPDATE wirepact_slot_counts SET count = count + changes()");
    });
  }
}

export async function copyOnPostgres(url: string, count: number): Promise<void> {
  const { default: pg } = await import("pg");
  const client = new pg.Client({ connectionString: url, options: "-c search_path=wirepact" });
  await client.connect();
  try {
    const valuesOf = async (query: string) => (await client.query({ text: query, rowMode: "array" })).rows.flat();
    const [runSeq] = await valuesOf(`SELECT seq FROM runs WHERE id = ${original}`);
    const [app, queue, seq] = await valuesOf("SELECT app, queue, seq FROM outbox WHERE available_at IS NOT NULL");
    // The timers are numbered far above anything that the sequence will give.
    const timerSeq = `${2 ** 50} + n`;
    const hex = (text: string): string => `encode(convert_to(${text}, 'UTF8'), 'hex')`;
    const copies: Copy[] = [
      ...runsAndSteps("", runSeq),
      {
        table: "outbox",
        where: `(app, queue, seq) = (${app}, ${queue}, ${seq})`,
        changes: { seq: timerSeq, lines: `replace(lines, ${hex(original)}, ${hex(id)})` },
      },
      { table: "slots", where: `slot = ${original}`, changes: { seq: timerSeq, slot: id } },
    ];
    for (const copy of copies) {
      const { fields } = await client.query(`SELECT * FROM ${copy.table} LIMIT 0`);
      const columns = fields.map(({ name }) => name);
      for (const numbers of batchesOf(count)) await client.query(insertOf(copy, columns, numbers));
    }
    await client.query(`INSERT INTO slot_counts SELECT app, ${count}, event FROM slots WHERE slot = ${original}`);
    // Had the runs come one by one, the server would have done this meanwhile, and not during the timed pass.
    await client.query(`VACUUM ANALYZE ${copies.map(({ table }) => table).join()}`);
    await client.query("CHECKPOINT");
  } finally {
    await client.end();
  }
}
