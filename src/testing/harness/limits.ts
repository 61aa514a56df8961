import type { Consumer } from "../../transports/port/consumer.ts";
import type { Limits } from "../../transports/port/limits.ts";
import type { Message } from "../../transports/port/message.ts";

/** A message's buckets under some limits, or why they cannot be told. */
export type Sorted = { readonly limits: Limits } & (
  | { readonly buckets: readonly string[] }
  | { readonly error: unknown }
);

/** An attempt's place under its limits. */
export interface Pass {
  onStart(): void;
  end(): void;
}

interface Bucket {
  running: number;
  /** When each start leaves the window, earliest first. */
  freeAt: number[];
}

export async function sort(limits: Limits, message: Message): Promise<Sorted> {
  try {
    return { limits, buckets: await limits.bucketsOf(() => message) };
  } catch (error) {
    return { limits, error };
  }
}

/** Keeps limits as a store does, on the harness's clock, which stands still while a handler runs. */
export class HarnessLimits {
  readonly #buckets = new Map<string, Bucket>();

  /** When a rate next has a place again. */
  nextFreeAt(now: number): number {
    let next = Number.POSITIVE_INFINITY;
    for (const { freeAt } of this.#buckets.values()) next = Math.min(next, freeAt.find((at) => at > now) ?? next);
    return next;
  }

  /** Gives `undefined` if the message must wait. */
  admit({ pool }: Consumer, sorted: Sorted, now: number): Pass | undefined {
    if ("error" in sorted) {
      const onStart = (): never => {
        throw sorted.error;
      };
      return { onStart, end: () => {} };
    }
    const places = sorted.limits.rules.map((rule, index) => ({
      ...rule,
      bucket: this.#bucket(`${pool} ${sorted.buckets[index]}`, now),
    }));
    if (places.some(({ bucket, count }) => bucket.running + bucket.freeAt.length >= count)) return undefined;
    for (const { bucket, perMs } of places) {
      if (perMs === 0) bucket.running++;
      else bucket.freeAt.push(now + perMs);
    }
    const end = (): void => {
      for (const { bucket, perMs } of places) if (perMs === 0) bucket.running--;
    };
    return { onStart: () => {}, end };
  }

  #bucket(name: string, now: number): Bucket {
    const bucket = this.#buckets.get(name) ?? { running: 0, freeAt: [] };
    bucket.freeAt = bucket.freeAt.filter((at) => at > now);
    this.#buckets.set(name, bucket);
    return bucket;
  }
}
