import { Pace } from "../../../flow/pace.ts";
import { performance } from "../../../flow/real-time.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { Outgoing } from "../../ports/rows.ts";
import type { Outbox } from "../../ports/store.ts";
import type { Commits } from "./connection/commits.ts";
import type { Session } from "./connection/session.ts";
import { maxWriteBytes, SharedWrites } from "./connection/shared-writes.ts";
import type { Join } from "./joining.ts";
import { bundleBytes, numberOf, packBundles } from "./packing.ts";

const appendSql = "SELECT wirepact.append($1, $2)";

export function outboxOf(session: Session, join: Join, commits: Commits): Outbox {
  const appends = new SharedWrites<readonly Outgoing[], unknown>(
    (lists) => session.query(appendSql, [bundleBytes(lists.flat())], { name: "append" }),
    (messages) => messages.reduce((bytes, { envelope }) => bytes + envelope.length, 0),
  );
  const publish = { before: session.sqlOf("CALL wirepact.publish("), after: "::text)" };
  const pace = new Pace();

  return {
    async append(messages, isRelaying = false, signal): Promise<void> {
      commits.isRelaying = isRelaying;
      if (messages.length > 0) await appends.add(messages, signal);
      commits.committed();
    },

    async appendIn(tx, messages, isRelaying = false): Promise<void> {
      if (messages.length === 0) return;
      commits.isRelaying = isRelaying;
      await join(tx, publish, packBundles(messages));
    },

    async relay(): Promise<number> {
      await pace.rest();
      const startedAt = performance.now();
      const [moved, waitMs] = await session.call("relay", [maxBatch.count, maxWriteBytes]);
      if (Number(moved) > 1 && Number(moved) < maxBatch.count) pace.note(startedAt);
      return numberOf(waitMs) ?? Number.POSITIVE_INFINITY;
    },
  };
}
