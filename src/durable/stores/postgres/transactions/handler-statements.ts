import { installedName } from "../functions/index.ts";
import { dropIfReadOnly } from "./transactor.ts";

/* What Wirepact runs before and after a handler, in the handler's transaction. */

/** It is still there only if the handler has not ended the transaction, and can be asked for even after a failure. */
const savepoint = "wirepact_handler";
/**
 * A cursor WITH HOLD is read at COMMIT, and this one cannot be read. So only Wirepact, which closes it first, can
 * commit: a handler's own COMMIT would keep its writes with the message unsettled, and a crash would then repeat them.
 */
const guard = "wirepact_guard";

/** The timeouts are for a process that freezes. The lock is how `cancelSql` finds the connection. */
export function openingOf(schema: string, timeoutMs: number, lock: string): string[] {
  return [
    `SELECT ${dropIfReadOnly}, pg_advisory_xact_lock(${lock}) IS NULL,
      set_config('statement_timeout', coalesce(nullif(current_setting('statement_timeout'), '0'), '${timeoutMs}'), true),
      set_config('idle_in_transaction_session_timeout', '${timeoutMs}', true),
      set_config('wirepact.role', current_setting('role'), true)`,
    `DECLARE ${guard} CURSOR WITH HOLD FOR SELECT ${schema}.${installedName("refuse_commit")}()`,
    `SAVEPOINT ${savepoint}`,
  ];
}

/** Settles under the connection's own role, which it also gets back. Deferred triggers run under the handler's. */
export function closingOf(schema: string, settler: `settle_${"handler" | "batch" | "step"}`, text: string): string[] {
  const held = Buffer.from(text).toString("hex");
  return [
    `RELEASE ${savepoint}`,
    `CLOSE ${guard}`,
    `SELECT set_config('wirepact.handler_role', current_setting('role'), true),
      set_config('role', current_setting('wirepact.role'), false)`,
    `SELECT ${schema}.${installedName(settler)}(convert_from(decode('${held}', 'hex'), 'UTF8')) IS NULL,
      set_config('role', current_setting('wirepact.handler_role'), true)`,
  ];
}

/**
 * Between two handlers that share a transaction. It fails if the first has ended the transaction, and it ends any
 * savepoint that the first has left open, whose rollback would undo the second.
 */
export const handingOver = [`RELEASE ${savepoint}`, `SAVEPOINT ${savepoint}`];

export const undoing = [`ROLLBACK TO ${savepoint}`];

/** Cancels the statement that is running in the transaction with the lock `$2`. */
export const cancelSql = `SELECT pg_cancel_backend(pid), $1::integer FROM pg_locks
  WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $2`;
