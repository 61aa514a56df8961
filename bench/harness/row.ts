import type { ProgramName } from "../../test/servers/programs.ts";
import type { Strain } from "./options.ts";
import type { Trial } from "./trial.ts";

/** What one run of one side found. */
export interface Measurement {
  /** In the row's unit. */
  readonly value: number;
  readonly p50Ms?: number;
  readonly p99Ms?: number;
  readonly commitsPerMessage?: number;
  /** The largest of the side's Node processes. The harness fills it in. */
  readonly peakRssMb?: number;
  /** Any other figure goes to the JSON output, as a median. */
  readonly [figure: string]: number | undefined;
}

/** One run of one side. It throws unless every message arrived. */
export type Side = (trial: Trial) => Promise<Measurement>;

/** What a row measures, and how it is judged. */
export interface Terms {
  readonly work: string;
  readonly unit: string;
  /** For a time or a size. The ratio is then the peer's figure over ours. */
  readonly lowerIsBetter?: boolean;
  /** The least ratio. */
  readonly target?: number;
  /** The most that Wirepact's own figure may be, in a row that has no target. */
  readonly limit?: number;
  /** Another library, or Wirepact itself on easier work. */
  readonly peerName?: string;
  /** Wirepact packs several calls, items or events into one message. */
  readonly batched?: boolean;
  /** Whatever is unequal between the sides. */
  readonly note?: string;
  /** What the published table says of that. docs/reference/benchmarks.md explains each word. */
  readonly unequal?: readonly ("engine" | "hop" | "shared commits" | "larger transactions")[];
}

/** How a row is run. */
export interface Conditions {
  /** The programs that must be installed. */
  readonly servers?: readonly ProgramName[];
  /** It loads the generated Prisma client. */
  readonly needsPrisma?: boolean;
  /** It runs on PostgreSQL throughout, so a `Strain` falls on both sides. */
  readonly onPostgres?: boolean;
  readonly strain?: Strain;
  /** The size to which the order grows, as JSON. The row still counts its messages as if they were small. */
  readonly orderBytes?: number;
  /** The part of its messages that it sends. The default is 1. */
  readonly fraction?: number;
}

/** Two sides, each in a trial of its own. */
export interface Row extends Terms, Conditions {
  readonly peerName: string;
  readonly ours: Side;
  readonly peer: Side;
}

/** One run of one row. */
export interface Finding extends Terms {
  readonly row: string;
  readonly ours: Measurement;
  readonly peer?: Measurement;
}

/** Several rows from one trial, for measurements that share a database which is slow to fill. */
export interface Study extends Conditions {
  /** A finding's `row` is added to the study's name. */
  run(trial: Trial): Promise<Finding[]>;
}

/** The default export of a file in rows/growth/ or rows/width/. */
export type Rows = Readonly<Record<string, Row | Study>>;
