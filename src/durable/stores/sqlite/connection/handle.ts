import { WirepactError } from "../../../../contract/errors.ts";
import { currentScope } from "../../../../runtime/handler/scope.ts";

type Method = (...values: unknown[]) => unknown;

/**
 * The `tx` of every callback on a connection. It, and the statements prepared on it, refuse code that a callback left
 * running. That is told by the async context, so a statement or an ORM that is kept for later callbacks goes on working.
 */
export function handleOf<T extends object>(target: T): T {
  const handle = new Proxy(target, {
    get(_, name): unknown {
      const member: unknown = Reflect.get(target, name);
      if (typeof member !== "function" || name === "constructor") return member;
      return (...values: unknown[]): unknown => {
        refuseLeftover();
        const result = (member as Method).apply(target, values);
        if (result === target) return handle;
        return name === "prepare" ? handleOf(result as object) : result;
      };
    },
  });
  return handle;
}

export function refuseLeftover(): void {
  const { transaction } = currentScope();
  if (transaction === undefined || !transaction.transactions.isSync || transaction.tx !== undefined) return;
  throw new WirepactError(
    "not_in_transaction",
    "A SQLite transaction's tx was used after its callback had returned. Finish the work inside the callback, or use " +
      "store.db for work that is no part of the transaction.",
  );
}
