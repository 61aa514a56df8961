import { Batch } from "../../transports/kit/many/batch.ts";
import type { Consumer } from "../../transports/port/consumer.ts";
import type { Message } from "../../transports/port/message.ts";

interface Waiting {
  readonly sent: { readonly message: Message };
  readonly pool: unknown;
  readonly line: unknown;
  readonly expiresAt: number;
  readonly attempts: number;
  readonly isDuplicate: boolean;
  readonly cap?: number | undefined;
}

/**
 * The batch that some heads of one pool would make, with what follows each in its line. `all` is every delivery, in
 * order. As on `durable`, only heads pass a limit.
 */
export function batchOf<Delivery extends Waiting>(
  heads: readonly Delivery[],
  all: Iterable<Delivery>,
  { batching, limits }: Consumer,
  now: number,
): Batch<Delivery> {
  const batch = new Batch<Delivery>(batching?.size ?? 1);
  const add = (delivery: Delivery): boolean => {
    const { sent, cap, attempts, isDuplicate } = delivery;
    return batch.add(delivery, { body: sent.message.body, cap, isRetry: attempts > 0 || isDuplicate });
  };
  if (!heads.every(add) || limits !== undefined) return batch;
  const leaders = new Map(heads.filter(({ line }) => line !== undefined).map((head) => [head.line, head]));
  for (const delivery of all) {
    const head = leaders.get(delivery.line);
    if (head === undefined || head === delivery) continue;
    if (delivery.pool !== head.pool || delivery.expiresAt <= now) leaders.delete(delivery.line);
    else if (!add(delivery)) break;
  }
  return batch;
}

/** As on `durable`, a batch does not wait while its limit keeps out the next message of one of its keys. */
export function isInTheWay(heads: readonly Waiting[], all: Iterable<Waiting>, { limits }: Consumer): boolean {
  if (limits === undefined) return false;
  return [...all].some(
    (next) => next.line !== undefined && heads.some((head) => head !== next && head.line === next.line),
  );
}
