import { readLines } from "../journal.ts";
import type { Note } from "../violations.ts";
import type { Cases, Job } from "./job.ts";
import type { Entry } from "./limits.ts";

/**
 * What becomes of a run. Its shipment is published with its start, never, or about when its wait times out. Or else its
 * charge is declined, or it is cancelled as it waits.
 */
export const runFates = ["early", "silent", "racing", "declined", "cancelled"] as const;
export type RunFate = (typeof runFates)[number];

/** The steps between the charge and the wait. A deploy adds one, removes one, and swaps two. */
export const editions = [
  ["pack", "weigh", "label"],
  ["insure", "label", "pack"],
] as const;

/** A process that wakes with its lease gone says so within this time, unless its store is away for longer. */
const staleMs = 20_000;

/** A commit of a transaction step. `value` is what the function had been given by earlier steps. */
export interface Write {
  readonly id: string;
  readonly step: string;
  readonly edition: number;
  readonly value: string;
  readonly at: number;
}

/** One time that the plain step ran. Its `receipt` is its own, and `turnAt` is when its turn began. */
export interface Charge {
  readonly id: string;
  readonly key: string;
  readonly receipt: string;
  readonly process: string;
  readonly turnAt: number;
}

export interface RunFacts {
  readonly orders: readonly { readonly id: string; readonly fate: RunFate }[];
  readonly writes: readonly Write[];
  readonly charges: readonly Charge[];
  readonly lapses: readonly Pick<Entry, "process" | "at">[];
}

/** The outcomes of a run's two waits for its one shipment, or the code of the error that it compensated for. */
const endings: Record<RunFate, { readonly step: string; readonly values: readonly string[] }> = {
  early: { step: "close", values: ["event timeout"] },
  silent: { step: "close", values: ["timeout timeout"] },
  racing: { step: "close", values: ["event timeout", "timeout event"] },
  declined: { step: "release", values: ["declined"] },
  cancelled: { step: "release", values: ["cancelled"] },
};

export const runs: Job<RunFacts> = {
  tables: `
    CREATE TABLE run_orders (id text, fate text);
    CREATE TABLE run_writes (id text, step text, edition integer, value text, at double precision);
    CREATE TABLE run_charges (id text, key text, receipt text, process text, turn_at double precision);`,

  read: async ({ sql, journal }) => ({
    orders: await sql.query("SELECT id, fate FROM run_orders"),
    writes: await sql.query("SELECT id, step, edition, value, at FROM run_writes"),
    charges: await sql.query('SELECT id, key, receipt, process, turn_at AS "turnAt" FROM run_charges'),
    lapses: readLines<Entry>(journal).filter(({ kind }) => kind === "lapse"),
  }),

  /** A run that has not ended always has a message in the store: a turn, a timer, its shipment or its cancel. */
  isOver: async () => true,

  published: ({ orders }) => orders.map(({ id }) => id),

  check({ orders, writes, charges, lapses }, { app, mayReturn }, note) {
    const cases: Cases = { runsRedeployed: 0, stepsRepeated: 0 };
    const count = (name: string): void => {
      cases[name] = (cases[name] ?? 0) + 1;
    };
    for (const fate of runFates) cases[`${fate}Runs`] = 0;
    const [writesOf, chargesOf] = [byRun(writes), byRun(charges)];
    const ordered = new Set([...orders.map(({ id }) => id), ...mayReturn]);
    for (const id of new Set([...writesOf.keys(), ...chargesOf.keys()])) {
      if (!ordered.has(id)) note("ghosts", `Run ${id} at ${app} took a step, but its start never committed.`);
    }
    const owners = new Map(charges.map(({ key, id }) => [key, id]));
    for (const { id, fate } of orders) {
      const [written, charged] = [writesOf.get(id) ?? [], chargesOf.get(id) ?? []];
      const object: Note = (kind, sentence) => note(kind, `Run ${id} (${fate}) at ${app} ${sentence}`);
      checkWrites(fate, written, object);
      checkCharges(written, charged, lapses, object);
      if (charged.some(({ key }) => owners.get(key) !== id)) object("misjudged", "had another run's idempotency key.");
      count(`${fate}Runs`);
      if (charged.length > 1) count("stepsRepeated");
      if (new Set(written.map(({ edition }) => edition)).size > 1) count("runsRedeployed");
    }
    return cases;
  },
};

function checkWrites(fate: RunFate, writes: readonly Write[], object: Note): void {
  const steps = writes.map(({ step }) => step);
  for (const step of new Set(steps.filter((each, index) => steps.indexOf(each) < index))) {
    object("duplicated", `committed ${step} more than once.`);
  }
  const { step: lastStep, values } = endings[fate];
  const last = writes.find(({ step }) => step === lastStep);
  const wrong = writes.find(({ step }) => step === (lastStep === "close" ? "release" : "close"));
  if (wrong !== undefined) object("misjudged", `ended with ${wrong.step}, after "${wrong.value}".`);
  else if (last === undefined) object("lost", `never came to ${lastStep}.`);
  if (last === undefined) return;
  if (!values.includes(last.value)) object("misjudged", `was given "${last.value}", not "${values.join('" or "')}".`);
  // The code that ends a run has run all of its own steps, even those that were added behind the run.
  const middle = fate === "declined" ? [] : ["book", ...(editions[last.edition] ?? [])];
  for (const step of ["reserve", ...middle]) if (!steps.includes(step)) object("lost", `never committed ${step}.`);
  const first = writes.find(({ step }) => step === "note");
  if (first !== undefined && !last.value.startsWith(first.value)) {
    object("misjudged", `had a wait that ended by its ${first.value}, and then was given "${last.value}".`);
  }
}

function checkCharges(
  writes: readonly Write[],
  charges: readonly Charge[],
  lapses: RunFacts["lapses"],
  object: Note,
): void {
  if (new Set(charges.map(({ key }) => key)).size > 1) object("misjudged", "charged with two idempotency keys.");
  const readers = writes.filter(({ step }) => step === "book" || editions.flat().some((each) => each === step));
  const receipts = [...new Set(readers.map(({ value }) => value))];
  if (receipts.length > 1) object("misjudged", `was given several results of its charge: ${receipts.join(", ")}.`);
  else if (receipts.some((given) => !charges.some(({ receipt }) => receipt === given))) {
    object("ghosts", `was given ${receipts[0]}, which no charge returned.`);
  }
  const finishedBy = Math.min(...writes.filter(({ step }) => step !== "reserve").map(({ at }) => at));
  for (const { process, turnAt } of charges) {
    // A freeze can come between a turn's hold on its run and the function's first line.
    const wasStale = lapses.some((lapse) => lapse.process === process && Math.abs(lapse.at - turnAt) < staleMs);
    if (turnAt > finishedBy && !wasStale) object("duplicated", `charged again in ${process}, after that had finished.`);
  }
}

function byRun<Row extends { readonly id: string }>(rows: readonly Row[]): Map<string, Row[]> {
  const found = new Map<string, Row[]>();
  for (const row of rows) found.set(row.id, [...(found.get(row.id) ?? []), row]);
  return found;
}
