import { readLines } from "../journal.ts";
import type { Note } from "../violations.ts";
import type { Circumstances, Job, Move } from "./job.ts";

export const rate = { count: 4, perMs: 250 } as const;
/** For each tenant. */
export const concurrency = 2;
const leaseMs = 5000;
const roundingMs = 1;

/** A line of the journal. With `lapse`, a process says that it has found its lease taken over. */
export type Entry = { readonly process: string; readonly at: number } & (
  | { readonly kind: "start"; readonly run: number; readonly name: string; readonly tenant: string }
  | { readonly kind: "end"; readonly run: number }
  | { readonly kind: "lapse" }
);

export interface LimitFacts {
  readonly committed: readonly string[];
  readonly entries: readonly Entry[];
}

/** The part of a handler's run that the store must have counted. */
interface Run {
  readonly name: string;
  readonly tenant: string;
  readonly from: number;
  readonly to: number;
}

export const limits: Job<LimitFacts> = {
  tables: "CREATE TABLE limited (name text);",

  async read({ sql, journal }) {
    const rows = await sql.query<{ name: string }>("SELECT name FROM limited");
    return { committed: rows.map(({ name }) => name), entries: readLines(journal) };
  },

  /** A replica's last burst commits before it sweeps its slots, which `slots` waits for. */
  isOver: async () => true,

  check({ committed, entries }, circumstances, note) {
    const started = new Set(entries.flatMap((entry) => (entry.kind === "start" ? entry.name : [])));
    for (const name of committed) {
      if (!started.has(name)) note("lost", `${name} never got past the limits of ${circumstances.app}.`);
    }
    const leaps = circumstances.moves.filter(({ byMs }) => byMs > 0);
    const runs = leasesIn(entries)
      .flatMap((lease) => runsUnder(lease, leaps))
      .sort((a, b) => a.from - b.from);
    return {
      limitedStarts: runs.length,
      fullWindows: checkRate(runs, leaps, circumstances, note),
      fullValues: checkConcurrency(runs, circumstances, note),
    };
  },
};

/** Each process's entries, cut after each lapse. */
function leasesIn(entries: readonly Entry[]): Entry[][] {
  const leases: Entry[][] = [];
  const current = new Map<string, Entry[]>();
  for (const entry of entries) {
    const lease = current.get(entry.process) ?? [];
    if (lease.push(entry) === 1) leases.push(lease);
    current.set(entry.process, entry.kind === "lapse" ? [] : lease);
  }
  return leases;
}

/**
 * A handler stops counting when its lease lapses, which its process learns late or, if it is killed, never. But no
 * handler starts without a lease, so the lease was good up to its last start. Two things can make a start itself late:
 * a freeze between the look at the lease and the handler's first line, which catches one start, and a leap of the
 * store's clock, which ends a lease without its owner's knowing.
 */
function runsUnder(lease: readonly Entry[], leaps: readonly Move[]): Run[] {
  const starts = lease.filter((entry) => entry.kind === "start");
  const ends = new Map(lease.flatMap((entry) => (entry.kind === "end" ? [[entry.run, entry.at]] : [])));
  if (lease.at(-1)?.kind === "lapse") starts.pop();
  const lastAt = starts.at(-1)?.at ?? 0;
  const leap = leaps.find(({ from }) => from <= lastAt && from > lastAt - leaseMs);
  const goodUntil = leap?.from ?? lastAt;
  return starts
    .filter(({ at }) => at <= goodUntil)
    .map(({ name, tenant, run, at }) => ({ name, tenant, from: at, to: Math.min(ends.get(run) ?? lastAt, goodUntil) }));
}

/** Gives the number of starts that filled a window. */
function checkRate(runs: readonly Run[], leaps: readonly Move[], { app }: Circumstances, note: Note): number {
  let full = 0;
  for (const [index, { name, from: at }] of runs.entries()) {
    // A window is as long as the store's clock says, so a leap ends it early.
    const isInWindow = (earlier: Run | undefined): boolean =>
      earlier !== undefined &&
      at - earlier.from < rate.perMs - roundingMs &&
      !leaps.some(({ from, to }) => to >= earlier.from && from <= at);
    if (isInWindow(runs[index - rate.count])) {
      note("exceeded", `At ${app}, ${name} started at ${at}, after ${rate.count} others within ${rate.perMs} ms.`);
    } else if (isInWindow(runs[index - rate.count + 1])) full++;
  }
  return full;
}

/** Gives the number of starts that took a tenant's last place. */
function checkConcurrency(runs: readonly Run[], { app }: Circumstances, note: Note): number {
  let full = 0;
  let running: Run[] = [];
  for (const run of runs) {
    running = [...running.filter(({ to }) => to > run.from), run];
    const names = running.filter(({ tenant }) => tenant === run.tenant).map(({ name }) => name);
    if (names.length === concurrency) full++;
    if (names.length > concurrency) {
      note("exceeded", `At ${app}, ${names.join(", ")} all ran for ${run.tenant} at ${run.from}.`);
    }
  }
  return full;
}
