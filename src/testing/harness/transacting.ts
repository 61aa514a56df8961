import { hasCode, WirepactError } from "../../contract/errors.ts";
import type { Store } from "../../durable/ports/store.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { TransactionOptions } from "../../runtime/handler/transaction-scope.ts";
import { type Attempt, type Consumer, handled, hopeless, type Outcome } from "../../transports/port/consumer.ts";
import type { StepTransaction } from "../../transports/port/runs.ts";

export type TransactingStore<Tx = unknown, Sync extends boolean = boolean> = Store<Tx, Sync> & {
  transaction(work: (tx: Tx) => never, options?: TransactionOptions): Promise<unknown>;
};

/** One attempt of a transactional handler. As on `durable`, how its transaction ended counts above all else. */
export async function attemptIn(store: TransactingStore, consumer: Consumer, attempt: Attempt): Promise<Outcome> {
  let verdict: Outcome | undefined;
  let running: Promise<unknown> | undefined;

  async function transact(work: (tx: unknown) => unknown, cancellation: Cancellation): Promise<unknown> {
    // Middleware may call `next` again.
    if (verdict !== undefined) throw new WirepactError("conflict", "The message's transaction has already ended.");
    try {
      const result = await transactOn(store, { work, cancellation, isolation: consumer.isolation });
      verdict = handled;
      return result;
    } catch (error) {
      if (hasCode(error, "transaction_ended")) verdict = { ...hopeless(error.message), isUncertain: true };
      throw error;
    }
  }

  const outcome = await consumer.attempt({ ...attempt, transact: (work, own) => (running = transact(work, own)) });
  await Promise.allSettled([running]);
  // A transaction that did not commit is known to have had no effect.
  return verdict ?? (outcome.kind === "failed" ? { ...outcome, isUncertain: false } : outcome);
}

/** A transaction that rolls back as soon as it is cancelled. */
export function transactOn(
  store: TransactingStore,
  { work, cancellation, isolation }: Pick<StepTransaction, "work" | "cancellation" | "isolation">,
): Promise<unknown> {
  const untilCancelled = (tx: unknown): unknown => {
    if (cancellation.isCancelled) throw cancellation.reason;
    return store.transactions.isSync ? work(tx) : Promise.race([work(tx), rejectionOn(cancellation)]);
  };
  return store.transaction(untilCancelled as () => never, { isolation });
}

function rejectionOn(cancellation: Cancellation): Promise<never> {
  return new Promise((_, reject) => cancellation.onCancel(reject));
}
