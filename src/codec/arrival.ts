import { hasCode } from "../contract/errors.ts";
import { accepts, type Schema } from "../contract/schema.ts";
import { maxDepth } from "./codec.ts";
import { isBytes, isDate, isOfSubclass, isPlainObject } from "./kinds.ts";

/*
 * A body does not say what class a value had. Bytes are decoded as a Uint8Array, so where a schema refuses that they
 * are given as a Buffer, which is a Uint8Array as well.
 */

type Members = Record<string, unknown>;
type Parse = (value: unknown) => unknown;

interface NodeBuffer {
  isBuffer(value: unknown): boolean;
  from(bytes: ArrayBufferLike, offset: number, length: number): Uint8Array;
}

/** Browsers have none, and this file is also checked against their types. */
const nodeBuffer = (globalThis as { Buffer?: NodeBuffer }).Buffer;

/** Whether a schema could tell a value from the one that will arrive: by a class, or by an `undefined` member. */
export function mayArriveChanged(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return value === undefined && depth > 0;
  if (depth > maxDepth) return true;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) if (mayArriveChanged(value[index], depth + 1)) return true;
    return isOfSubclass(value);
  }
  if (!isPlainObject(value)) return !isDate(value) || isOfSubclass(value);
  for (const key in value) if (mayArriveChanged((value as Members)[key], depth + 1)) return true;
  return false;
}

/** Parses a decoded value, with Buffers for its bytes if it must. */
export function parseArrived(value: unknown, parse: Parse): unknown {
  try {
    const parsed = parse(value);
    return typeof (parsed as PromiseLike<unknown> | undefined)?.then === "function"
      ? (parsed as PromiseLike<unknown>).then(undefined, (error) => parseAgain(value, parse, error))
      : parsed;
  } catch (error) {
    return parseAgain(value, parse, error);
  }
}

function parseAgain(value: unknown, parse: Parse, error: unknown): unknown {
  if (!hasCode(error, "invalid_data") || !lacksBuffers(value, 0)) throw error;
  return parse(withBuffers(value));
}

/** Gives an answer, which its receiver does not parse, the kind of bytes that its schema's type promises. */
export function asDeclared(schema: Schema | undefined, value: unknown): unknown {
  return schema === undefined || !lacksBuffers(value, 0) || accepts(schema, value) ? value : withBuffers(value);
}

/** Past the depth that our codecs allow lies a cycle, so the search ends there with `undefined`. */
function lacksBuffers(value: unknown, depth: number): boolean | undefined {
  if (typeof value !== "object" || value === null) return false;
  if (depth > maxDepth) return undefined;
  if (Array.isArray(value)) {
    for (const item of value) {
      const found = lacksBuffers(item, depth + 1);
      if (found !== false) return found;
    }
    return false;
  }
  if (ArrayBuffer.isView(value)) return isBytes(value) && nodeBuffer?.isBuffer(value) === false;
  for (const key in value) {
    const found = lacksBuffers((value as Members)[key], depth + 1);
    if (found !== false) return found;
  }
  return false;
}

/** Changes a freshly decoded value in place. No bytes are copied. */
function withBuffers(value: unknown, seen: Set<unknown> = new Set()): unknown {
  if (isBytes(value)) return nodeBuffer?.from(value.buffer, value.byteOffset, value.length) ?? value;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || seen.has(value)) return value;
  seen.add(value);
  for (const [key, member] of Object.entries(value)) {
    const changed = withBuffers(member, seen);
    if (changed !== member) Reflect.set(value, key, changed);
  }
  return value;
}
