import { WirepactError } from "../../../../contract/errors.ts";

/** The SQLSTATEs that mean something to a transaction's fate. */
export const sqlStates = {
  serializationFailure: "40001",
  deadlock: "40P01",
  noTransaction: "25P01",
  failedTransaction: "25P02",
  noSuchSavepoint: "3B001",
  lockNotAvailable: "55P03",
  cancelled: "57014",
  terminated: "57P01",
} as const;

/** An error and those that it wraps. Each library wraps pg's error in its own way. */
function chainOf(error: unknown, depth = 5): Record<string, unknown>[] {
  if (typeof error !== "object" || error === null || depth === 0) return [];
  const link = error as Record<string, unknown>;
  return [link, ...[link.cause, link.meta, link.driverAdapterError].flatMap((inner) => chainOf(inner, depth - 1))];
}

/** Whether one of the schema's functions raised this word. */
export function wasRaised(error: unknown, word: "wirepact_not_held" | "wirepact_other_database"): boolean {
  return chainOf(error).some(({ message }) => typeof message === "string" && message.includes(word));
}

/** A lost connection, a server short of resources or shutting down, and a session that the server timed out. */
export function isServerState(state: string | undefined): boolean {
  return /^(08|53|57P|58|25P0[34])/.test(state ?? "");
}

/** The SQLSTATE of the server's error. Other errors have codes that look like one, such as EPIPE and Prisma's P2010. */
export function sqlStateOf(error: unknown): string | undefined {
  return chainOf(error)
    .map(({ severity, code, originalCode }) => originalCode ?? (severity === undefined ? undefined : code))
    .findLast((code): code is string => typeof code === "string");
}

export function deadHandle(): WirepactError {
  return new WirepactError(
    "not_in_transaction",
    "This transaction has ended, so nothing was run. Await everything that uses a tx before returning or throwing.",
  );
}

export function swallowedFailure(): WirepactError {
  return new WirepactError(
    "commit_failed",
    "A statement failed, so nothing was committed. Let its error through, or run it in a savepoint.",
  );
}

export function endedByCallback(cause?: unknown): WirepactError {
  return new WirepactError(
    "transaction_ended",
    "The callback ended the transaction that Wirepact opened for it, so some of its writes may have been kept. " +
      "Let it only return or throw, and use a savepoint in place of BEGIN, COMMIT and ROLLBACK.",
    { cause },
  );
}
