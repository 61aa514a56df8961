import type { Body } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import { andThen, isThenable, type MaybePromise } from "../../flow/maybe.ts";
import type { ItemSink } from "../../transports/port/calls.ts";
import { currentAsyncContext } from "../handler/async-context.ts";

type AnyIterator = AsyncIterator<unknown> | Iterator<unknown>;

/** Moves a handler's items into a sink, asking for the next only when there is room for it. */
export async function pump(
  items: unknown,
  write: (item: unknown) => MaybePromise<Body>,
  sink: ItemSink,
  cancellation: Cancellation,
): Promise<void> {
  const iterator = iteratorOf(items);
  const own = currentAsyncContext();
  let isDone = false;
  let closed: Promise<unknown> | undefined;
  let resume: (() => void) | undefined;
  // An iterator that is waiting for its next item is closed too, which is how it learns that nobody wants one.
  const close = (): Promise<unknown> => (closed ??= own.runInAsyncScope(async () => isDone || iterator.return?.()));
  cancellation.onCancel(() => {
    close().catch(() => {});
    resume?.();
  });
  if (!cancellation.isCancelled) sink.open();
  try {
    while (!cancellation.isCancelled) {
      const next = iterator.next();
      const step = isThenable(next) ? await next : next;
      isDone = step.done === true;
      if (isDone) return;
      const pending = andThen(step.value, write);
      const body = isThenable(pending) ? await pending : pending;
      if (cancellation.isCancelled) return;
      const room = sink.write(body);
      if (room === undefined || cancellation.isCancelled) continue;
      await new Promise<void>((resolve, reject) => {
        resume = resolve;
        room.then(resolve, reject);
      });
    }
  } finally {
    await close();
  }
}

/** Middleware may run a stream's handler again. */
export function openingOnce(sink: ItemSink): ItemSink {
  let isOpen = false;
  return {
    open(): void {
      if (!isOpen) sink.open();
      isOpen = true;
    },
    write: (item) => sink.write(item),
  };
}

function iteratorOf(items: unknown): AnyIterator {
  const source = items as Partial<AsyncIterable<unknown> & Iterable<unknown>> | undefined;
  const iterator = source?.[Symbol.asyncIterator]?.() ?? source?.[Symbol.iterator]?.();
  if (iterator !== undefined) return iterator;
  throw new WirepactError("invalid_data", "A stream's handler must return an iterable. Write it as `async *name()`.");
}
