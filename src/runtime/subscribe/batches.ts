import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import type { KnownOptions } from "../../contract/options.ts";
import type { Batching } from "../../transports/port/batch.ts";
import type { IsSync, TxOf } from "../app/demands.ts";
import type { BatchMessage, HandlerContext } from "../handler/context.ts";
import type { DataOf, NotPromise, Subscribable } from "./types.ts";

export interface BatchOptions {
  /** The most messages in a batch, up to 10,000. Default: 100. */
  readonly size?: number;
  /** How long a batch that is not full waits for more. Default: 0. */
  readonly waitMs?: number;
}

export const knownBatchOptions: KnownOptions<BatchOptions> = { size: true, waitMs: true };

export function batchingOf({ size = 100, waitMs = 0 }: BatchOptions): Batching {
  return {
    size: wholeNumber("size", size, { max: 10_000 }),
    waitMs: wholeNumber("waitMs", waitMs, { min: 0, max: maxTimerMs }),
  };
}

/** What the handler of a batch is told. Its messages may have different senders, so it has no context of its own. */
export interface BatchContext<Key extends string = string> extends Pick<HandlerContext, "signal"> {
  /** In the order of the handler's values. */
  readonly messages: readonly BatchMessage<Key>[];
}

export interface TransactionalBatchContext<Tx, Key extends string = string> extends BatchContext<Key> {
  /** Writes through this commit together with the settlement of the whole batch. */
  readonly tx: Tx;
}

export type BatchHandler<E extends Subscribable, T, Transactional, Key extends string, Result> = [
  Transactional,
] extends [true]
  ? (
      data: DataOf<E>[],
      ctx: TransactionalBatchContext<TxOf<T>, Key>,
    ) => IsSync<T> extends true ? Result & NotPromise<Result> : unknown
  : (data: DataOf<E>[], ctx: BatchContext<Key>) => unknown;
