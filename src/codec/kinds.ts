/* A value may come from another realm, such as node:vm or Jest, whose built-in classes are not this one's. */

export { isBytes, isDate } from "../contract/kinds.ts";

/** A subclass cannot change what this reads. */
export function timeOf(date: Date): number {
  return Date.prototype.getTime.call(date);
}

/** A prototype that itself has none is Object.prototype, of this realm or another. The first test is only a shortcut. */
export function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** For an array or a Date: whether its class is one that extends the built-in. */
export function isOfSubclass(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype !== Array.prototype && prototype !== null && !isPlainObject(prototype);
}

export function isMapOrSet(value: object): value is Map<unknown, unknown> | Set<unknown> {
  const tag = (value as Set<unknown>)[Symbol.toStringTag];
  return (tag === "Map" || tag === "Set") && Symbol.iterator in value;
}
