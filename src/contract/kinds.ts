/*
 * A process may hold two copies of this package, and values from another realm (node:vm, Jest). Each has classes of its
 * own, so a value's kind is told by what all of them share: registered symbols, and the tags of the built-ins.
 */

/**
 * Marks the instances of a class, and returns the test for them, which knows those of every copy. No codec carries a
 * symbol, so data from the wire cannot pass it.
 */
export function brand<T extends object>(name: string, kind: { readonly prototype: T }): (value: unknown) => value is T {
  const mark = Symbol.for(`wirepact.${name}`);
  Object.defineProperty(kind.prototype, mark, { value: true });
  return (value): value is T => typeof value === "object" && value !== null && mark in value;
}

/** State that every copy shares. Copies may differ in version, so a change to its shape needs a new name. */
export function processWide<T>(name: string, create: () => T): T {
  const key = Symbol.for(`wirepact.${name}`);
  if (!(key in globalThis)) Object.defineProperty(globalThis, key, { value: create() });
  return Reflect.get(globalThis, key);
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value);
}

/** Some errors have a tag of their own, such as DOMException, and those of old libraries have only the prototype. */
export function isAnyError(value: unknown): value is Error {
  return value instanceof Error || /(Error|Exception)\]$/.test(tagOf(value));
}

export function isAggregateError(value: unknown): value is AggregateError {
  return isAnyError(value) && Array.isArray((value as Partial<AggregateError>).errors);
}

export function isDate(value: unknown): value is Date {
  return tagOf(value) === "[object Date]";
}

export function isBytes(value: unknown): value is Uint8Array {
  return ArrayBuffer.isView(value) && (value as Uint8Array)[Symbol.toStringTag] === "Uint8Array";
}

export function isUrl(value: unknown): value is URL {
  return tagOf(value) === "[object URL]";
}
