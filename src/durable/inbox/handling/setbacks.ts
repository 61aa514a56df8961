import { messageOf } from "../../../contract/errors.ts";
import { brand } from "../../../contract/kinds.ts";
import { type Backoff, backoffMs } from "../../../flow/backoff.ts";

/**
 * How often in a row each kind is excused, and the waits between. A handler can cause either by itself, every time, so
 * past the cap it spends an attempt.
 */
const allowances = {
  /** The transaction lost to a concurrent one. */
  contention: { cap: 20, backoff: { initialDelayMs: 4, maxDelayMs: 100 } },
  /** It was a deadlock's victim, among shared transactions. */
  deadlock: { cap: 20, backoff: { initialDelayMs: 4, maxDelayMs: 100 } },
  /** The connection or the server failed under it. */
  connection: { cap: 3, backoff: { initialDelayMs: 100, maxDelayMs: 400 } },
} as const satisfies Record<string, { cap: number; backoff: Backoff }>;

/** Another replica may handle a row that is counted here, so the oldest counts are dropped. */
const maxCounted = 10_000;

/** A failure of a handler's transaction that is likely to pass. Its cause is what the attempt fails with otherwise. */
export class Setback extends Error {
  override readonly name = "Setback";
  readonly kind: keyof typeof allowances;

  constructor(kind: Setback["kind"], cause: unknown) {
    super(messageOf(cause), { cause });
    this.kind = kind;
  }
}

export const isSetback = brand("Setback", Setback);

/** Counts the setbacks that each row's present attempt has met in this process. */
export class Setbacks {
  readonly #counts = new Map<number, Record<Setback["kind"], number>>();

  /** The wait before the row runs again with no attempt spent, or `undefined` if this is one too many. */
  excuse(seq: number, { kind }: Setback): number | undefined {
    const counts = this.#counts.get(seq) ?? { contention: 0, deadlock: 0, connection: 0 };
    const [oldest] = this.#counts.set(seq, counts).keys();
    if (this.#counts.size > maxCounted) this.#counts.delete(oldest as number);
    const { cap, backoff } = allowances[kind];
    return ++counts[kind] > cap ? undefined : backoffMs(backoff, counts[kind]);
  }

  forget(seq: number): void {
    this.#counts.delete(seq);
  }
}
