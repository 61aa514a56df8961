import { maxBatch } from "../../ports/remote.ts";
import type { Delivery } from "../../ports/rows.ts";
import type { Deliveries } from "../../ports/store.ts";
import { envelopeSize, firstWithin } from "../results.ts";
import { queues } from "../states.ts";
import { ownerId, type RowValues, reserve, rowColumns, type Session, seqIn, toRow } from "./connection/session.ts";
import { deliveriesIn, deliveryError, separate } from "./delivery-rows.ts";
import { distinct } from "./holds.ts";
import { firstGap } from "./unrouted.ts";

const lane = "app = ? AND destination = ?";
const destinationsSql = `${distinct("destination", "wirepact_deliveries")} SELECT name FROM names WHERE name IS NOT NULL`;
const acquireSql = `INSERT INTO wirepact_destinations (app, destination, owner) SELECT ?, ?, id FROM wirepact_instances WHERE owner = ?
  ON CONFLICT DO UPDATE SET owner = excluded.owner WHERE owner IS NULL`;
const ownsSql = `SELECT 1 FROM wirepact_destinations WHERE ${lane} AND owner = ${ownerId}`;
const batchSql = `SELECT ${rowColumns}, unknown_since, count, ${deliveryError} FROM wirepact_deliveries
  WHERE ${lane} AND (queue <> ${queues.normal} OR +seq < ?) ORDER BY queue, seq`;
const ackSql = `DELETE FROM wirepact_deliveries WHERE ${seqIn} AND +app = ?`;
const heldSql = `UPDATE wirepact_destinations SET held_because = ? WHERE ${lane} AND held_because IS NOT ?`;
const failSql = `UPDATE wirepact_deliveries SET attempts = attempts + 1, reason = ?, unknown_since = coalesce(unknown_since, ?)
  WHERE ${seqIn} AND +app = ?`;
const chosenSql = `SELECT seq, count FROM wirepact_deliveries WHERE ${seqIn} AND +app = ? AND +destination = ? ORDER BY seq`;
const sidelineSql = `UPDATE wirepact_deliveries SET seq = ?, destination = destination || ':' || event, queue = ${queues.normal}
  WHERE seq = ?`;

export function deliveriesOf(session: Session): Deliveries {
  const { app, sql, commits } = session;
  const owns = (destination: string, owner: string): boolean =>
    sql.value(ownsSql, app, destination, owner) !== undefined;

  function* waitingFor(destination: string): Iterable<Delivery> {
    const now = Date.now();
    const found = sql.statement(batchSql).iterate(app, destination, firstGap(session, destination));
    for (const values of found as Iterable<RowValues<[number | null, number, string | null]>>) {
      const unknownForMs = values[10] === null ? undefined : now - values[10];
      const state = { unknownForMs, lastError: values[12] ?? undefined };
      for (const row of deliveriesIn(toRow(values, now), values[11])) yield Object.assign(row, state);
    }
  }

  const batchOf = (destination: string, owner: string, limit: number): Delivery[] | undefined =>
    owns(destination, owner) ? firstWithin(waitingFor(destination), envelopeSize, maxBatch.bytes, limit) : undefined;

  return {
    destinations: () => commits.read(() => sql.rows<[string]>(destinationsSql, { app }).flat()),

    acquire: (destination, owner) =>
      commits.write(() => {
        sql.run(acquireSql, app, destination, owner);
        return owns(destination, owner);
      }),

    next(destination, owner, acked, limit): Promise<Delivery[] | undefined> {
      if (acked.length === 0) return commits.read(() => batchOf(destination, owner, limit));
      // The batch may hold rows of jobs that share this commit, and resolves only if they are committed too.
      return commits.write(() => {
        separate(session, acked);
        sql.run(ackSql, JSON.stringify(acked), app);
        sql.run(heldSql, null, app, destination, null);
        return batchOf(destination, owner, limit);
      });
    },

    recordFailure: (destination, seqs, reason, isUnknown) =>
      commits.write(() => {
        separate(session, seqs);
        sql.run(failSql, reason, isUnknown ? Date.now() : null, JSON.stringify(seqs), app);
        sql.run(heldSql, reason, app, destination, reason);
      }),

    sideline: (destination, seqs) =>
      commits.write(() => {
        separate(session, seqs);
        for (const [seq, count] of sql.rows<[number, number]>(chosenSql, JSON.stringify(seqs), app, destination)) {
          sql.run(sidelineSql, reserve(session, "wirepact_deliveries", count), seq);
        }
      }),
  };
}
