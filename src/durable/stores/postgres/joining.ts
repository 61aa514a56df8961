import { WirepactError } from "../../../contract/errors.ts";
import type { Statement } from "./adapters/adapter.ts";
import type { Commits } from "./connection/commits.ts";
import { sqlStateOf, wasRaised } from "./connection/failures.ts";
import type { Session } from "./connection/session.ts";
import type { Transactor } from "./transactions/transactor.ts";

/** The schema, or its function, is not there. */
const missingStates = ["3F000", "42883"];

/** Gives some text to a function in the user's transaction, and wakes the relay when that commits. */
export type Join = (tx: unknown, call: Omit<Statement, "parameter">, text: string) => Promise<unknown>;

export function joinOf<Tx>(session: Session, transactor: Transactor<Tx>, commits: Commits): Join {
  const { appId, storeId, database } = session.enrolment;
  // A copy of the database has the same store id, so its name counts too.
  const whose = `${appId}\t${storeId}\t${Buffer.from(database).toString("hex")}`;
  return async (tx, call, text) => {
    const isSeen = transactor.onCommit(tx, commits.committed);
    const head = isSeen ? whose : `${whose}\t${commits.lock}`;
    try {
      const rowCount = await transactor.adapter.execute(tx, { ...call, parameter: `${head}\v${text}` });
      if (!isSeen) commits.expect();
      return rowCount;
    } catch (cause) {
      if (!wasRaised(cause, "wirepact_other_database") && !missingStates.includes(sqlStateOf(cause) ?? "")) throw cause;
      throw new WirepactError(
        "not_in_transaction",
        "publishIn or cancelIn was given a transaction on another database than the store's, or one older than the " +
          "app's first start. Connect both to the same database.",
      );
    }
  };
}
