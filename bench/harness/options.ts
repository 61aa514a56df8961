import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { type Suite, suites } from "./suites.ts";

/** Hardships for the rows whose two sides both run on PostgreSQL. */
export interface Strain {
  readonly slowFlush: boolean;
  readonly oldSnapshot: boolean;
}

export interface Options {
  readonly only: readonly string[] | undefined;
  readonly suites: readonly Suite[];
  readonly runs: number | undefined;
  readonly quick: boolean;
  readonly orderBytes: number | undefined;
  readonly strain: Strain | undefined;
  readonly json: boolean;
  readonly save: string | undefined;
  readonly publish: string | undefined;
  readonly profile: string | undefined;
  readonly help: boolean;
}

export const usage = `Usage: npm run bench -- [options]

Measures Wirepact beside the fastest peer for each row. A ratio above 1 means that Wirepact is better.

  --suite SUITE     Run targets (the default), growth or width, or several with commas between.
  --only ROW[,ROW]  Run these rows, from any suite.
  --runs N          Runs of each side, alternating. Figures are medians. The default is 3 in targets, and otherwise 1.
  --quick           A tenth of the messages, and one run unless --runs is given.
  --size SIZE       Grow the order to this size, such as 16KB or 1MiB, and send fewer.
  --slow-flush      Run the PostgreSQL rows with 1 ms added to every flush.
  --old-snapshot    Run the PostgreSQL rows while a transaction holds an old snapshot.
  --json            Print one JSON object a line.
  --save FILE       Append each row's JSON to a file as soon as the row is done.
  --publish FILE    Run nothing, and update such a file's rows in docs/reference/benchmarks.md and docs/reference/benchmarks.svg.
  --profile FOLDER  Run Wirepact's side once, and write a CPU profile of each process.
  --help            Print this.`;

const units: Record<string, number> = { "": 1, b: 1, kb: 1e3, kib: 2 ** 10, mb: 1e6, mib: 2 ** 20 };

/** The largest size leaves room for an envelope within the 4 MiB that a message may have by default. */
function bytesOf(size: string): number {
  const [, amount, unit = ""] = /^([\d.]+) ?([kmib]*)$/.exec(size.trim().toLowerCase()) ?? [];
  const bytes = Math.round(Number(amount) * (units[unit] ?? Number.NaN));
  if (bytes >= 256 && bytes <= 4e6) return bytes;
  throw new Error(`--size takes a size from 256B to 4MB, in B, KB, KiB, MB or MiB, not "${size}".`);
}

function namesIn(lists: readonly string[]): string[] {
  return lists.flatMap((list) => list.split(",")).map((name) => name.trim().toLowerCase());
}

function suiteOf(name: string): Suite {
  const suite = suites.find((known) => known === name);
  if (suite) return suite;
  throw new Error(`There is no suite named "${name}". The suites are: ${suites.join(", ")}.`);
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      only: { type: "string", multiple: true },
      suite: { type: "string", multiple: true },
      runs: { type: "string" },
      quick: { type: "boolean", default: false },
      size: { type: "string" },
      "slow-flush": { type: "boolean", default: false },
      "old-snapshot": { type: "boolean", default: false },
      json: { type: "boolean", default: false },
      save: { type: "string" },
      publish: { type: "string" },
      profile: { type: "string" },
      help: { type: "boolean", short: "h", default: false },
    },
  });
  const runs = values.runs === undefined ? undefined : Number(values.runs);
  if (runs !== undefined && !(Number.isInteger(runs) && runs >= 1)) {
    throw new Error(`--runs takes a whole number from 1, not "${values.runs}".`);
  }
  if (values.only && values.suite) throw new Error("Choose one of --only and --suite.");
  if (values.profile !== undefined && (values.json || values.save !== undefined)) {
    throw new Error("--profile gives no figures, so it cannot go with --json or --save.");
  }
  if (values.publish !== undefined && args.filter((arg) => arg.startsWith("--")).length > 1) {
    throw new Error("--publish runs nothing, so it takes no other option.");
  }
  const { "slow-flush": slowFlush, "old-snapshot": oldSnapshot } = values;
  return {
    only: values.only && namesIn(values.only),
    suites: namesIn(values.suite ?? ["targets"]).map(suiteOf),
    runs,
    quick: values.quick,
    orderBytes: values.size === undefined ? undefined : bytesOf(values.size),
    strain: slowFlush || oldSnapshot ? { slowFlush, oldSnapshot } : undefined,
    json: values.json,
    save: values.save,
    publish: values.publish,
    profile: values.profile === undefined ? undefined : resolve(values.profile),
    help: values.help,
  };
}
