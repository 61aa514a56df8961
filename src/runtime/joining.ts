import type { MaybePromise } from "../flow/maybe.ts";
import type { Transactions } from "../transports/transport.ts";
import { type Joinable, type Scope, scopes } from "./context.ts";

/**
 * Runs a transaction's callback so that `publish` inside it joins the transaction. Otherwise the event would be sent
 * even when the callback throws.
 */
export function joining<Tx, Result>(
  parent: Scope,
  transactions: Transactions,
  tx: Tx,
  work: (tx: Tx) => MaybePromise<Result>,
): MaybePromise<Result> {
  const transaction: Joinable = { transactions, tx, isOpen: true };
  const close = (): void => {
    transaction.isOpen = false;
  };
  const scope = parent.within(transaction);
  // A query builder is a thenable that runs each time it is awaited, so it is made a promise once.
  if (!transactions.isSync) return scopes.run(scope, async () => work(tx)).finally(close);
  try {
    return scopes.run(scope, work, tx);
  } finally {
    close();
  }
}
