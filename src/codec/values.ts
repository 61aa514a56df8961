import { WirepactError } from "../contract/errors.ts";
import { maxDepth } from "./codec.ts";
import { isBytes, isDate, isPlainObject, timeOf } from "./kinds.ts";

/** The key that marks a JSON object as standing for a Date, a bigint or bytes. */
export const tagKey = "$wirepact";

class Unfit {
  readonly what: string;
  readonly path: string[] = [];

  constructor(what: string) {
    this.what = what;
  }
}

/**
 * Checks that a value is one that every codec carries unchanged, and throws `invalid_data` if it is not.
 * Returns true when `JSON.stringify` alone can write it.
 */
export function checkValue(value: unknown): boolean {
  const result = value === undefined || survey(value, 1);
  if (typeof result === "boolean") return result;
  const steps = result.path.reverse().slice(0, 10);
  const path = steps.join(".").slice(0, 200);
  throw new WirepactError(
    "invalid_data",
    `The value cannot be sent: ${path === "" ? "it" : JSON.stringify(path)} ${result.what}. ` +
      "Send plain objects, arrays, strings, finite numbers, booleans, null, Date, bigint or Uint8Array.",
    { issues: [{ path, message: result.what }] },
  );
}

function survey(value: unknown, depth: number): boolean | Unfit {
  switch (typeof value) {
    case "string":
    case "boolean":
      return true;
    case "number":
      return Number.isFinite(value) ? !Object.is(value, -0) : new Unfit(`is ${value}`);
    case "bigint":
      return value < maxBigint && value > -maxBigint ? false : new Unfit(`has more than ${maxBigintDigits} digits`);
    case "object":
      return value === null || surveyObject(value, depth);
    default:
      return new Unfit(value === undefined ? "is undefined" : `is a ${typeof value}`);
  }
}

/** Parsing a bigint takes more than linear time, so its length is bounded. */
export const maxBigintDigits = 4096;
const maxBigint = 10n ** BigInt(maxBigintDigits);

function surveyObject(value: object, depth: number): boolean | Unfit {
  if (!Array.isArray(value) && !isPlainObject(value)) return surveyInstance(value);
  if (depth > maxDepth) return new Unfit(`nests more than ${maxDepth} deep, or contains itself`);
  // JSON.stringify would call a toJSON that is inherited or hidden, which no other codec does.
  let isPlain = typeof (value as { toJSON?: unknown }).toJSON !== "function";
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const result = survey(value[index], depth + 1);
      if (result === false) isPlain = false;
      else if (result !== true) return within(result, String(index));
    }
    return isPlain;
  }
  for (const key in value) {
    const member = (value as Record<string, unknown>)[key];
    if (key === "__proto__") return new Unfit('has a "__proto__" key');
    if (key === tagKey) isPlain = false;
    if (member === undefined || typeof member === "string") continue;
    const result = survey(member, depth + 1);
    if (result === false) isPlain = false;
    else if (result !== true) return within(result, key);
  }
  return isPlain;
}

function surveyInstance(value: object): false | Unfit {
  if (isDate(value)) return Number.isNaN(timeOf(value)) ? new Unfit("is an invalid Date") : false;
  if (isBytes(value)) return false;
  return new Unfit(`is a ${Object.getPrototypeOf(value).constructor?.name || "class instance"}`);
}

/** An array's items, in an array that has none of a subclass's methods. */
export function itemsOf(array: readonly unknown[]): unknown[] {
  const items: unknown[] = [];
  for (let index = 0; index < array.length; index++) items.push(array[index]);
  return items;
}

function within(unfit: Unfit, step: string): Unfit {
  unfit.path.push(step);
  return unfit;
}

/** Whether two sendable values would arrive the same. An `undefined` member counts as absent. */
export function isSameValue(left: unknown, right: unknown, depth = 0): boolean {
  if (left === right) return true;
  if (depth > maxDepth) return false;
  if (typeof left !== "object" || typeof right !== "object" || left === null || right === null) return false;
  if (Array.isArray(left) || isBytes(left)) {
    const other = right as ArrayLike<unknown>;
    if (left.length !== other.length || !(Array.isArray(left) ? Array.isArray(right) : isBytes(right))) return false;
    for (let index = 0; index < left.length; index++)
      if (!isSameValue(left[index], other[index], depth + 1)) return false;
    return true;
  }
  if ("getTime" in left && isDate(left)) return isDate(right) && timeOf(left) === timeOf(right);
  if (Array.isArray(right) || isBytes(right) || ("getTime" in right && isDate(right))) return false;
  const first = left as Record<string, unknown>;
  const second = right as Record<string, unknown>;
  let unmatched = 0;
  for (const key in first) {
    const member = first[key];
    const other = second[key];
    if (member !== other && !isSameValue(member, other, depth + 1)) return false;
    if (member !== undefined) unmatched--;
  }
  for (const key in second) if (second[key] !== undefined) unmatched++;
  return unmatched === 0;
}
