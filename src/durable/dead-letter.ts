import type { Fault } from "../contract/event.ts";
import { faultNameOf, isFaultName } from "../contract/event.ts";
import { newId } from "../flow/ids.ts";
import { type Headers, headerNames, isMessageId } from "../transports/port/message.ts";
import { type Envelope, plainOutgoing, salvage, seal } from "./outbox/envelope.ts";
import { joinReason, splitReason } from "./ports/reasons.ts";
import type { Stage } from "./ports/reports.ts";
import type { NewDeadLetter, Outgoing, Row } from "./ports/rows.ts";

export interface Death {
  readonly stage: Stage;
  /** The destination or the group. */
  readonly lane: string | undefined;
  readonly reason: string;
  readonly attempts: number;
  readonly isUnknown: boolean;
}

const maxReasonLength = 1000;

export const expiredReason = "Its ttlMs ran out.";

/** For a message that is given up between attempts, whose last error says more than the reason does. */
export function withLastError(reason: string, { lastError }: Pick<Row, "lastError">): string {
  return lastError === undefined ? reason : `${reason} Its last error: ${lastError}`;
}

/** A reason as it is stored: short, so that a fault always fits, and free of what a database would refuse. */
export function storable(text: string): string {
  const cut = (part: string): string => (part.length > maxReasonLength ? `${part.slice(0, maxReasonLength)}…` : part);
  const { reason, cause } = splitReason(text);
  const short = joinReason({ reason: cut(reason), cause: cause && cut(cause) });
  return short.replaceAll("\0", "\uFFFD").replace(/\p{Surrogate}/gu, "\uFFFD");
}

export function correlationOf(id: string, headers: Headers | undefined): string {
  const carried = headers?.[headerNames.correlationId];
  return isMessageId(carried) ? carried : id;
}

/** Makes a row's dead letter, with the fault that tells its publisher. */
export function deadLetterOf(app: string, row: Row, death: Death): NewDeadLetter {
  const { stage, lane, attempts } = death;
  const envelope = salvage(row.envelope);
  const correlationId = correlationOf(row.id, envelope.label.headers);
  const reason = storable(death.reason);
  const outcome = death.isUnknown || envelope.label.wasUnknown === true ? "unknown" : "failed";
  const fault = faultFor(app, row, envelope, correlationId, {
    messageId: row.id,
    app: stage === "delivery" ? (lane ?? app) : app,
    group: stage === "inbox" ? lane : undefined,
    reason: splitReason(reason).reason,
    attempts,
    outcome,
  });
  return {
    id: newId(),
    stage,
    seq: row.seq,
    reason,
    attempts,
    outcome,
    correlationId,
    fault: stage === "unrouted" && lane === undefined ? undefined : fault,
  };
}

/** The fault's body is the failed message's, byte for byte, so it fits wherever that did and needs no codec. */
function faultFor(
  app: string,
  row: Row,
  { label, body }: Envelope,
  correlationId: string,
  details: Omit<Fault, "data">,
): Outgoing | undefined {
  if (label.faultsTo === undefined || isFaultName(row.event)) return undefined;
  const headers = {
    ...label.headers,
    [headerNames.correlationId]: correlationId,
    [headerNames.causationId]: row.id,
    [headerNames.fault]: JSON.stringify(details),
  };
  return {
    ...plainOutgoing,
    origin: app,
    event: faultNameOf(row.event),
    id: newId(),
    group: label.faultsTo,
    envelope: seal({ contentType: label.contentType, headers, group: label.faultsTo }, body),
    destinations: [row.origin],
    isDirected: true,
  };
}
