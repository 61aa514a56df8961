import { bufferOf } from "../../../../flow/bytes.ts";
import type { Fragments, Sighting, Stage, WaitingRow } from "../../../ports/reports.ts";
import type { Row } from "../../../ports/rows.ts";
import { labelColumns, labelsSql } from "../../results.ts";
import { type RowValues, rowColumns, type Session, toRow } from "../connection/session.ts";
import { hasFragment, packFragments } from "../dead-letters.ts";
import { unpack } from "../packing.ts";
import { bundlesWhere, messagesOf } from "./bundles.ts";

type Progress = Pick<Sighting, "state" | "lane" | "reason" | "since">;

const deliveriesSql = `SELECT ${rowColumns}, destination, reason, created_at FROM wirepact_deliveries NOT INDEXED
  WHERE app = ? AND count > 1 AND seq + count > ? AND ${hasFragment("envelope", ...labelsSql(...labelColumns.delivery))} ORDER BY seq`;
const mayHoldSql = `seq + count > ? AND (${hasFragment(...labelsSql("event", "grp"))}
  OR seq IN (SELECT seq FROM wirepact_inbox_packed WHERE ${hasFragment("packed")}))`;

/** The messages in a stage's bundles that have a fragment, oldest first, from above `after`. */
export function* scanBundles(
  session: Session,
  stage: Stage,
  fragments: Fragments,
  after: number,
): Iterable<WaitingRow> {
  const { app, sql } = session;
  // A bundle has its ids as JSON.
  const asJson = (text: Uint8Array): Buffer => Buffer.from(JSON.stringify(bufferOf(text).toString()).slice(1, -1));
  const rough = packFragments([...fragments, ...fragments.map(asJson)]);

  function* matching(rows: readonly Row[], progress: Progress): Iterable<WaitingRow> {
    for (const { seq, id, origin, event, attempts, envelope } of rows) {
      const labels = [event, progress.lane, progress.reason].join(" ");
      const texts = [bufferOf(envelope), Buffer.from(`${id} ${labels} ${labels.toLowerCase()}`)];
      const isMatch = fragments.some((fragment) => texts.some((text) => text.includes(bufferOf(fragment))));
      if (isMatch && seq > after) yield { stage, origin, event, attempts, ...progress, seq, messageId: id, envelope };
    }
  }

  if (stage === "delivery") {
    const found = sql.statement(deliveriesSql).iterate(app, after, rough);
    for (const values of found as Iterable<RowValues<[string, string | null, number]>>) {
      const bundle = toRow(values, 0);
      const state = bundle.attempts > 0 ? "retrying" : "waiting";
      const [lane, reason, since] = [values[10], values[11] ?? undefined, new Date(values[12])];
      yield* matching(unpack(bundle), { state, lane, reason, since });
    }
  } else if (stage === "inbox") {
    for (const bundle of bundlesWhere(session, mayHoldSql, after, rough, rough)) {
      const state = bundle.owner === null ? "waiting" : "running";
      const since = new Date(bundle.createdAt);
      yield* matching(messagesOf(session, bundle), { state, lane: bundle.lane[1], reason: undefined, since });
    }
  }
}
