import { splitReason } from "../ports/reasons.ts";
import type { Owed, Subscription } from "../ports/remote.ts";
import type { DeadLetterRow, Sighting, Stage, Whereabouts } from "../ports/reports.ts";
import type { Row } from "../ports/rows.ts";

/** The first items, up to a count, or to the one that takes their sizes to a number of bytes. It reads no further. */
export function firstWithin<Item>(
  items: Iterable<Item>,
  sizeOf: (item: Item) => number,
  maxBytes: number,
  limit = Number.POSITIVE_INFINITY,
): Item[] {
  const first: Item[] = [];
  let bytes = 0;
  for (const item of limit > 0 ? items : []) {
    bytes += sizeOf(item);
    if (first.push(item) >= limit || bytes >= maxBytes) break;
  }
  return first;
}

export const envelopeSize = ({ envelope }: Pick<Row, "envelope">): number => envelope.length;

/** The tests of a dead letter that both stores write alike. */
export const commonFilterSql = {
  id: "dead_id = ?",
  messageId: "id = ?",
  event: "event = ?",
  group: "grp = ? AND stage = 'inbox'",
  key: "key = ?",
  correlationId: "correlation_id = ?",
  since: "created_at >= ?",
  until: "created_at < ?",
};

/** What a search reads beside a row's envelope: these columns as one text, and that in lower case. */
export function labelsSql(...columns: string[]): string[] {
  const text = columns.map((column) => `coalesce(${column}, '')`).join(" || ' ' || ");
  return [text, `lower(${text})`];
}

/** For each stage, the columns that have a row's event, lane and last failure. */
export const labelColumns: Record<Stage, readonly string[]> = {
  outbox: ["event"],
  unrouted: ["event"],
  delivery: ["event", "destination", "reason"],
  inbox: ["event", "grp", "reason"],
};

/* Both stores select the columns below in the same order. PostgreSQL gives numbers as text. */

type Kept = [unknown, string, string, string, string | null, unknown, string | null, unknown, unknown];
type Seen = [Sighting["stage"], string, string, unknown, Sighting["state"], string | null, unknown, string | null];
type Listed = [string, Stage, string | null, string, string, DeadLetterRow["outcome"], unknown];

/** Reads the first ten columns of a result that holds messages, but for the two that each store keeps in its own way. */
export function rowOf(values: readonly unknown[], ttlMs: number | undefined, envelope: Uint8Array): Row {
  const [seq, origin, event, id, key, priority, group, , attempts] = values as Kept;
  return {
    seq: Number(seq),
    origin,
    event,
    id,
    key: key ?? undefined,
    priority: Number(priority),
    group: group ?? undefined,
    ttlMs,
    attempts: Number(attempts),
    envelope,
  };
}

export function toSighting(values: readonly unknown[]): Sighting {
  const [stage, origin, event, since, state, lane, attempts, reason] = values as Seen;
  const progress = { state, lane: lane ?? undefined, attempts: Number(attempts) };
  const why = reason === null ? { reason: undefined } : splitReason(reason);
  return { stage, origin, event, ...progress, ...why, since: new Date(Number(since)) };
}

/** The message's id is the column after a sighting's own. */
export function toWhereabouts(values: readonly unknown[]): Whereabouts {
  return { ...toSighting(values), messageId: values[8] as string };
}

/** `rest` is the columns after the row's own. */
export function toDeadLetter(row: Row, rest: readonly unknown[]): DeadLetterRow {
  const { seq, origin, event, id: messageId, key, group, attempts, envelope } = row;
  const [id, stage, destination, correlationId, reason, outcome, deadAt] = rest as Listed;
  return {
    ...{ seq, id, messageId, origin, event, key, correlationId, stage, attempts, outcome, envelope },
    ...splitReason(reason),
    group: stage === "inbox" ? group : undefined,
    destination: stage === "delivery" ? (destination ?? undefined) : undefined,
    deadAt: new Date(Number(deadAt)),
  };
}

export function toSubscription([event, isActive, revision, copiesSince = null]: readonly unknown[]): Subscription {
  return {
    event: event as string,
    isActive: isActive === 1 || isActive === "t",
    revision: Number(revision),
    ...(copiesSince !== null && { copiesSince: Number(copiesSince) }),
  };
}

export function toOwed([destination, ...subscription]: readonly unknown[]): Owed {
  return { destination: destination as string, ...toSubscription(subscription) };
}
