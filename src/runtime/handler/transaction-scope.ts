import { quote, WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import { type Isolation, isolations } from "../../transports/port/consumer.ts";
import type { Transactions } from "../../transports/port/transport.ts";
import { currentScope, type ScopedTransaction, scopes } from "./scope.ts";

export interface TransactionOptions {
  /** Default: the database's. SQLite's transactions are always serializable. */
  readonly isolation?: Isolation | undefined;
  /** Says that it commits on its own, even if it is begun while another transaction's callback runs. */
  readonly standalone?: boolean | undefined;
}

/** Runs a callback in a new transaction, and resolves with its result once that is committed. */
type Transact<Tx> = (work: (tx: Tx) => unknown) => Promise<unknown>;

/** Runs a transaction so that its callback, and all that the callback starts, can tell what has become of it. */
export function transactInScope<Tx>(
  transactions: Transactions,
  transact: Transact<Tx>,
  work: (tx: Tx) => unknown,
): Promise<unknown> {
  const transaction: ScopedTransaction = { transactions, state: "open", tx: undefined, ended: undefined };
  const scope = currentScope().within(transaction);
  const enter = (tx: Tx): unknown => {
    // A query builder is a thenable that runs each time it is awaited, so it is made a promise once.
    if (!transactions.isSync) return scopes.run(scope, async () => work(tx));
    transaction.tx = tx;
    try {
      return scopes.run(scope, work, tx);
    } finally {
      transaction.tx = undefined;
    }
  };
  const outcome = transact(enter);
  transaction.ended = outcome.then(
    () => {
      transaction.state = "committed";
    },
    () => {
      transaction.state = "rolled-back";
    },
  );
  return outcome;
}

const waysToJoin = {
  "publish()": "use publishIn(tx, data)",
  "cancel()": "use cancelIn(tx, slot)",
  "store.transaction()": "pass its tx on",
};

/**
 * Does something that commits on its own, unless the async context is that of a transaction which is open or has rolled
 * back. Such a call may be the transaction's own, which must share its fate, or a stranger's that came through a shared
 * queue, which must not. Only the caller knows.
 */
export function outsideTransaction<Result>(
  call: keyof typeof waysToJoin,
  standalone: boolean | undefined,
  commit: () => Promise<Result>,
): Promise<Result> {
  const { transaction } = currentScope();
  if (standalone === true || transaction === undefined || transaction.state === "committed") return commit();
  const { transactions, state, tx, ended } = transaction;
  // A synchronous callback has returned, so its transaction has ended, and the news is on its way.
  if (transactions.isSync && state === "open" && tx === undefined && ended !== undefined) {
    return ended.then(() => outsideTransaction(call, standalone, commit));
  }
  const cause =
    state === "open"
      ? `inside a transaction. To join that, ${waysToJoin[call]}. To commit whatever becomes of it`
      : "by code that a transaction left running when it rolled back. To commit all the same";
  const refusal = new WirepactError(
    "in_transaction",
    `${call} was called ${cause}, as a queue or batcher that several callers share must, pass { standalone: true }.`,
  );
  // A synchronous callback cannot await, so the refusal must be thrown for its transaction to roll back.
  if (tx !== undefined) throw refusal;
  return Promise.reject(refusal);
}

/** The `transaction` method of a store. */
export function storeTransaction<Tx>(
  transactions: Transactions,
  transact: Transact<Tx>,
  work: (tx: Tx) => unknown,
  options: TransactionOptions,
): Promise<unknown> {
  checkOptions("store.transaction()", options, { isolation: true, standalone: "boolean" }, "invalid_argument");
  const { isolation, standalone } = options;
  checkIsolation(isolation, "invalid_argument");
  return outsideTransaction("store.transaction()", standalone, () => transactInScope(transactions, transact, work));
}

export function checkIsolation(isolation: Isolation | undefined, code: "invalid_argument" | "invalid_config"): void {
  if (isolation === undefined || isolations.includes(isolation)) return;
  throw new WirepactError(
    code,
    `isolation must be ${isolations.map(quote).join(" or ")}, but it is ${quote(isolation)}.`,
  );
}
