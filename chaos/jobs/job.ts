import type { Sql } from "../sql.ts";
import type { Note } from "../violations.ts";

/** Where one app's job leaves its evidence. A restore takes the tables back together with the store, but not the file. */
export interface Evidence {
  readonly sql: Sql;
  readonly journal: string;
}

/** A step of a store's clock, at the machine's time. */
export interface Move {
  readonly from: number;
  readonly to: number;
  readonly byMs: number;
}

/** What the run knows of one app, apart from what the app says. */
export interface Circumstances {
  readonly app: string;
  /** Every replica had started by then. */
  readonly beganAt: number;
  /** When the load ended, by the store's clock. */
  readonly endedAt: number;
  readonly moves: readonly Move[];
  /** What a store had published when it was given up for a backup. A broker may bring it back, though its commit is undone. */
  readonly mayReturn: readonly string[];
}

/** How often each case came up. One that never did, in any app, fails the run. */
export type Cases = Record<string, number>;

/** The checker's side of a feature that each app uses within its own store. The other side is in ../replica/jobs. */
export interface Job<Facts> {
  readonly tables: string;
  read(evidence: Evidence): Promise<Facts>;
  /** The names of the messages whose publishes have committed, if `check` looks for ghosts among them. */
  published?(facts: Facts): readonly string[];
  /** Whether all that the job will ask of the store has been asked, so that an empty store means the end. */
  isOver(evidence: Evidence, circumstances: Circumstances): Promise<boolean>;
  check(facts: Facts, circumstances: Circumstances, note: Note): Cases;
}

export async function numberFrom({ sql }: Evidence, query: string): Promise<number> {
  const [row] = await sql.query<{ n: unknown }>(query);
  return Number(row?.n);
}
