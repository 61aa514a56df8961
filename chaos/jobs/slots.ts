import type { Note, ViolationKind } from "../violations.ts";
import { type Cases, type Circumstances, type Job, type Move, numberFrom } from "./job.ts";

/** Longer than any run or step of a clock, so a message with this delay is never due. */
export const neverMs: number = 30 * 24 * 3_600_000;
const roundingMs = 2;
const replicasOfApp = 2;

/** A call that committed. `cancelled` and `missed` are cancels that said true and false. */
export interface Act {
  readonly slot: string;
  readonly verb: "replace" | "keep" | "cancelled" | "missed";
  /** Also the name of its message, if it has one. */
  readonly name: string;
  readonly delayMs: number;
  /** The store read its clock between these times of the machine's. */
  readonly from: number;
  readonly to: number;
}

export interface SlotFacts {
  /** Those of each slot are in the order of their commits. */
  readonly acts: readonly Act[];
  readonly delivered: readonly string[];
}

/** What may be in a slot. `isDue` is set once a cancel has said so. */
type Content = { readonly fill: Act; readonly isDue?: true } | undefined;
type Objection = readonly [ViolationKind, string];

/** One reading of an act: what it leaves in the slot, and what then speaks against it. */
interface Reading {
  readonly leaves: Content;
  readonly objection?: Objection | undefined;
  readonly name: (typeof caseNames)[number];
}

const caseNames = ["filled", "replaced", "kept", "cancelled", "cancelledTooLate", "cancelledNothing"] as const;

export const slots: Job<SlotFacts> = {
  tables: `
    CREATE TABLE slot_acts (
      slot text, seq integer, verb text, name text, delay_ms double precision, began double precision,
      ended double precision);
    CREATE TABLE slot_deliveries (name text);
    CREATE TABLE slot_sweeps (process text);`,

  async read({ sql }) {
    const columns = 'slot, verb, name, delay_ms AS "delayMs", began AS "from", ended AS "to"';
    return {
      acts: await sql.query(`SELECT ${columns} FROM slot_acts ORDER BY seq`),
      delivered: (await sql.query<{ name: string }>("SELECT name FROM slot_deliveries")).map(({ name }) => name),
    };
  },

  async isOver(evidence) {
    return (await numberFrom(evidence, "SELECT count(DISTINCT process) AS n FROM slot_sweeps")) >= replicasOfApp;
  },

  published: ({ acts }) => fillsAmong(acts),

  check({ acts, delivered }, circumstances, note) {
    const { app, mayReturn } = circumstances;
    const filled = new Set([...fillsAmong(acts), ...mayReturn]);
    const arrived = new Set<string>();
    for (const name of delivered) {
      if (!filled.has(name)) note("ghosts", `${name} was delivered at ${app}, but never committed to a slot.`);
      else if (arrived.has(name)) note("duplicated", `${name} was delivered from its slot at ${app} again.`);
      arrived.add(name);
    }
    const cases: Cases = { slotsDelivered: arrived.size };
    for (const name of caseNames) cases[name] = 0;
    for (const slot of new Set(acts.map((act) => act.slot))) {
      const own = acts.filter((act) => act.slot === slot);
      for (const name of replay(own, arrived, circumstances, note)) cases[name] = (cases[name] ?? 0) + 1;
    }
    return cases;
  },
};

function fillsAmong(acts: readonly Act[]): string[] {
  return acts.filter(({ verb }) => verb === "replace" || verb === "keep").map(({ name }) => name);
}

/**
 * Follows one slot. An act that races with a message's due time has two readings, so this keeps each content that
 * agrees with all the answers and deliveries so far. It is a violation when none does. Gives the cases that were sure.
 */
function replay(acts: readonly Act[], arrived: Set<string>, { app, moves }: Circumstances, note: Note): string[] {
  const sure: string[] = [];
  let contents: Content[] = [undefined];
  const object = ([kind, sentence]: Objection): void => note(kind, `In ${acts[0]?.slot} at ${app}, ${sentence}`);
  for (const act of acts) {
    const readings = contents.flatMap((content) =>
      phasesOf(content, act, moves).map((isWaiting) => readingOf(content, isWaiting, act, arrived)),
    );
    const sound = readings.filter(({ objection }) => objection === undefined);
    if (sound.length === 0) object(readings[0]?.objection as Objection);
    if (sound.length === 1) sure.push(...sound.map(({ name }) => name));
    const left = (sound.length > 0 ? sound : readings).map(({ leaves }) => leaves);
    contents = [...new Map(left.map((each) => [`${each?.fill.name} ${each?.isDue}`, each])).values()];
  }
  const objections = contents.map((content) => unlessDelivered(content, arrived));
  if (!objections.includes(undefined)) object(objections[0] as Objection);
  return sure;
}

/** Whether a message waits in the slot at the time of an act: true, false, or both if that cannot be told. */
function phasesOf(content: Content, act: Act, moves: readonly Move[]): boolean[] {
  if (content === undefined) return [false];
  const { from, to, delayMs } = content.fill;
  if (delayMs === neverMs) return [true];
  if (moves.some((move) => move.to >= from && move.from <= act.to)) return [true, false];
  if (content.isDue || act.from > to + delayMs + roundingMs) return [false];
  return act.to < from + delayMs - roundingMs ? [true] : [true, false];
}

function readingOf(content: Content, isWaiting: boolean, act: Act, arrived: Set<string>): Reading {
  const ifDelivered = ({ name }: Act, fate: string): Objection | undefined =>
    arrived.has(name) ? ["ghosts", `${name} was delivered, though ${fate}.`] : undefined;
  const waiting = isWaiting ? content?.fill : undefined;
  if (act.verb === "cancelled") {
    const objection: Objection | undefined = waiting
      ? ifDelivered(waiting, `the cancel ${act.name} said true`)
      : ["misjudged", `the cancel ${act.name} said true, though nothing waited.`];
    return { name: "cancelled", leaves: undefined, objection };
  }
  if (act.verb === "missed") {
    if (content === undefined) return { name: "cancelledNothing", leaves: undefined };
    if (!waiting) return { name: "cancelledTooLate", leaves: { fill: content.fill, isDue: true } };
    const objection: Objection = ["misjudged", `the cancel ${act.name} said false, though ${waiting.name} waited.`];
    return { name: "cancelledTooLate", leaves: undefined, objection };
  }
  if (!waiting) return { name: "filled", leaves: { fill: act }, objection: unlessDelivered(content, arrived) };
  return act.verb === "keep"
    ? { name: "kept", leaves: content, objection: ifDelivered(act, `${waiting.name} was to be kept`) }
    : { name: "replaced", leaves: { fill: act }, objection: ifDelivered(waiting, `${act.name} replaced it`) };
}

function unlessDelivered(content: Content, arrived: Set<string>): Objection | undefined {
  if (content === undefined || arrived.has(content.fill.name)) return undefined;
  return ["lost", `${content.fill.name} was neither replaced nor cancelled in time, and was never delivered.`];
}
