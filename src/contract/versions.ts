import { quote, WirepactError } from "./errors.ts";
import { wholeNumber } from "./numbers.ts";
import { checkOptions } from "./options.ts";
import { checkSchema, type InputOf, type OutputOf, type Schema } from "./schema.ts";

/** The largest number that a header may give, which every store's integers hold. */
export const maxVersion = 999_999_999;

/** An earlier shape of an event, and how it becomes the current one. */
export interface PreviousVersion {
  readonly schema: Schema;
  up(old: unknown): unknown;
}

/** The shapes that an event's messages may have. */
export interface Versions {
  /** Of the current schema. Publishers send it. */
  readonly version: number;
  readonly previous: ReadonlyMap<number, PreviousVersion>;
}

type IsWhole<N extends number | string> = `${N}` extends "0" | `-${string}` | `${string}.${string}` ? false : true;

/** Counts up to whichever comes first. Past 100 it is left to the check at run time. */
type IsBelow<N, Version extends number, Count extends unknown[] = [0]> = Count["length"] extends Version
  ? number extends Version
    ? true
    : false
  : `${Count["length"]}` extends N
    ? true
    : Count["length"] extends 100
      ? true
      : IsBelow<N, Version, [...Count, 0]>;

type IsEarlier<N, Version extends number> = N extends number | `${number}`
  ? IsWhole<N> extends true
    ? IsBelow<`${N}`, Version>
    : false
  : false;

export interface VersionOptions<S extends Schema, Version extends number, Old> {
  /** Raise it when subscribers that have the old schema must not read the new messages. Default: 1. */
  readonly version?: Version &
    (IsWhole<Version> extends true ? unknown : { readonly error: "A version is a whole number from 1." });
  /** The earlier versions that subscribers still read. Each `up` gives the current shape. */
  readonly previous?: {
    readonly [N in keyof Old]: {
      readonly schema: Old[N] & Schema;
      readonly up: IsEarlier<N, Version> extends true
        ? (old: OutputOf<Old[N] & Schema>) => InputOf<S>
        : { readonly error: "Each key of previous is a whole number below version." };
    };
  };
}

/** Checks what an event declares. */
export function versionsOf(name: string, given: { readonly version?: unknown; readonly previous?: unknown }): Versions {
  const { version: declared = 1, previous: entries = {} } = given;
  const version = wholeNumber(`The version of event "${name}"`, declared, { max: maxVersion });
  if (Object.prototype.toString.call(entries) !== "[object Object]") {
    throw new WirepactError("invalid_config", `previous of event "${name}" must be such as { 1: { schema, up } }.`);
  }
  const previous = new Map<number, PreviousVersion>();
  for (const [key, entry] of Object.entries(entries as Record<string, PreviousVersion>)) {
    const number = readVersion(key);
    if (number === undefined || number >= version) {
      throw new WirepactError(
        "invalid_config",
        `Event "${name}" is at version ${version}, so previous cannot have ${quote(key)}. ` +
          "Its keys are whole numbers from 1, below version.",
      );
    }
    const subject = `previous[${key}] of event "${name}"`;
    checkOptions(subject, entry, { schema: true, up: true });
    checkSchema(`The schema of ${subject}`, entry?.schema);
    if (typeof entry.up !== "function") {
      throw new WirepactError("invalid_config", `${subject} needs up, a function from its data to the current shape.`);
    }
    previous.set(number, { schema: entry.schema, up: entry.up });
  }
  return { version, previous };
}

/** The version that a header gives, which is 1 if there is none, or `undefined` if it is malformed. */
export function readVersion(text: string | undefined): number | undefined {
  if (text === undefined) return 1;
  return /^[1-9]\d*$/.test(text) && Number(text) <= maxVersion ? Number(text) : undefined;
}

const none: Versions["previous"] = new Map();

/** An event's versions. A contracts package may have made it with an older copy of Wirepact, which gives it none. */
export function versionsIn({ version = 1, previous = none }: Partial<Versions>): Versions {
  return { version, previous };
}
