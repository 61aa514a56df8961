import { getHeapStatistics } from "node:v8";
import type { Body } from "../codec/codec.ts";
import { wholeNumber } from "../contract/numbers.ts";
import { InFlight } from "./in-flight.ts";
import type { Logger } from "./logger.ts";
import { type Notice, noticeOf } from "./notice.ts";

/** What one request holds. */
export interface Admission {
  bytes: number;
  /** The larger buffer that its body is a part of, such as a batch. It counts once for all who share it. */
  readonly shared: ArrayBufferLike | undefined;
}

/** A body this short is not weighed again once decoded, since `concurrency` bounds such requests well enough. */
const lightBodyBytes = 1024;
/** Requests up to this size have the last eighth to themselves, so large ones cannot keep them out. */
const smallBytes = 64 * 1024;

/** Bounds what requests hold from their arrival until their handlers end. One that is alone is always let in. */
export class Admissions {
  readonly #maxBytes: number;
  readonly #notice: Notice;
  readonly #sharers = new InFlight<ArrayBufferLike, number>();
  #bytes = 0;
  #count = 0;

  constructor(maxBytes: number | undefined, logger: Logger) {
    const given = maxBytes ?? Math.floor(getHeapStatistics().heap_size_limit / 4);
    this.#maxBytes = wholeNumber("maxAdmittedBytes", given, { max: Number.MAX_SAFE_INTEGER });
    this.#notice = noticeOf(logger);
  }

  /** Gives nothing if there is no room. */
  admit(body: Body): Admission | undefined {
    const shared = typeof body === "string" ? undefined : sharedBufferOf(body);
    const sharers = shared === undefined ? 0 : (this.#sharers.get(shared) ?? 0);
    const bytes = sharers > 0 ? 0 : (shared?.byteLength ?? body.length);
    if (this.#count > 0 && !this.#fits(bytes)) return undefined;
    this.#bytes += bytes;
    this.#count++;
    if (shared === undefined) return { bytes, shared };
    this.#sharers.set(shared, sharers + 1);
    return { bytes: 0, shared };
  }

  /** Adds what a body has been decoded into, which can be twenty times its size. Says whether there was room. */
  admitValue(admission: Admission, body: Body, value: unknown): boolean {
    if (body.length <= lightBodyBytes) return true;
    const bytes = footprintOf(value);
    if (this.#count > 1 && !this.#fits(bytes)) return false;
    admission.bytes += bytes;
    this.#bytes += bytes;
    return true;
  }

  release({ bytes, shared }: Admission): void {
    this.#bytes -= bytes;
    this.#count--;
    if (shared === undefined) return;
    const sharers = (this.#sharers.get(shared) as number) - 1;
    if (sharers > 0) this.#sharers.set(shared, sharers);
    else {
      this.#sharers.delete(shared);
      this.#bytes -= shared.byteLength;
    }
  }

  /** The answer to a request that was not let in. */
  refusalOf(name: string): { readonly code: "unavailable"; readonly message: string } {
    const full = `Running requests fill the app's maxAdmittedBytes, ${this.#maxBytes}`;
    this.#notice(`${full}, so new ones are refused. Look for slow handlers, or add replicas or memory.`);
    return { code: "unavailable", message: `${full}, so "${name}" was not run. Send it again later.` };
  }

  #fits(bytes: number): boolean {
    return this.#bytes + bytes <= (bytes > smallBytes ? 0.875 : 1) * this.#maxBytes;
  }
}

/** Node's pool of small buffers is too small to matter. */
function sharedBufferOf({ buffer, length }: Uint8Array): ArrayBufferLike | undefined {
  return buffer?.byteLength > length + 8192 ? buffer : undefined;
}

/** Roughly what V8 spends on a decoded value. */
function footprintOf(root: unknown): number {
  const objects: object[] = [];
  let bytes = 0;
  const count = (value: unknown): void => {
    bytes += typeof value === "string" ? 24 + value.length : 16;
    if (typeof value === "object" && value !== null) objects.push(value);
  };
  count(root);
  for (let next = objects.pop(); next !== undefined && bytes < maxFootprint; next = objects.pop()) {
    bytes += 48;
    if (ArrayBuffer.isView(next)) bytes += 128 + next.byteLength;
    else if (Symbol.iterator in next) for (const item of next as Iterable<unknown>) count(item);
    else for (const key in next) count((next as Record<string, unknown>)[key]);
  }
  return bytes;
}

/** Ends the walk of a value in which a user's codec has made a cycle. */
const maxFootprint = 2 ** 28;
