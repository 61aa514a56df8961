import { WirepactError } from "../contract/errors.ts";
import { wholeNumber } from "../contract/numbers.ts";
import { maxDepth } from "./codec.ts";
import { isDate, isMapOrSet, isPlainObject } from "./kinds.ts";

/*
 * Bytes do not bound what a body costs: `{}` takes two, and a schema makes an issue of some 600 for each field that it
 * lacks. So values are counted as well, and an object counts for several however empty it is.
 */

export const defaultMaxValues = 250_000;
/** The least that an object counts for, with its members. */
export const objectWeight = 5;
/** A user's codec may nest deeper than ours, but not so deep that a walk overflows the stack. */
const maxWalkDepth = 10 * maxDepth;

export function maxValuesOf(option: number | undefined): number {
  return wholeNumber("maxValues", option ?? defaultMaxValues);
}

/** Whether a value holds more than `limit` values, itself included. It reads no further than it must. */
export function holdsMoreThan(value: unknown, limit: number): boolean {
  return spend(value, limit, []) < 0;
}

/** Returns what is left of the allowance. A user's codec may give a Map, a Set, an instance or a cycle. */
function spend(value: unknown, allowance: number, ancestors: object[]): number {
  let left = allowance - 1;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return left;
  const isList = Array.isArray(value) || isMapOrSet(value);
  if ((!isList && !isPlainObject(value) && isDate(value)) || ancestors.includes(value)) return left;
  if (ancestors.push(value) > maxWalkDepth) return -1;
  if (isList) {
    for (const item of value) {
      left = spend(item, left, ancestors);
      if (left < 0) break;
    }
  } else {
    let weight = 1;
    for (const key in value) {
      const member = (value as Record<string, unknown>)[key];
      if (member === undefined) continue;
      weight++;
      left = spend(member, left, ancestors);
      if (left < 0) break;
    }
    left -= Math.max(0, objectWeight - weight);
  }
  ancestors.pop();
  return left;
}

export function tooManyValues(subject: string, maxValues: number): WirepactError {
  return new WirepactError(
    "too_large",
    `${subject} holds more than ${maxValues} values, where an object counts as at least ${objectWeight}. ` +
      "Send it in parts, or raise maxValues at both ends.",
  );
}
