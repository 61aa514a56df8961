import { turnNameOf } from "../../contract/event.ts";
import { newId } from "../../flow/ids.ts";
import { headerNames, type Message } from "../../transports/port/message.ts";
import { type RunKey, type StoredError, turnKeyOf } from "../../transports/port/runs.ts";
import { correlationOf, deadLetterOf } from "../dead-letter.ts";
import { type Label, plainOutgoing, seal, unseal } from "../outbox/envelope.ts";
import { joinReason } from "../ports/reasons.ts";
import type { Held, InboxRow, Row } from "../ports/rows.ts";
import type { NewRun, RunWrite } from "../ports/runs.ts";
import type { Slotted } from "../ports/slots.ts";

/* A run's messages: turns are made from its start, and its timers and its dead letter from a turn. */

/** What a turn leaves out of the start message. */
type Source = Pick<Row, "origin" | "event"> & Pick<Label, "key" | "faultsTo">;

export function newRunOf({ workflow, id }: RunKey, row: Row, { headers }: Message, settles?: number): NewRun {
  const { label, body } = unseal(row.envelope);
  const source: Source = { origin: row.origin, event: row.event, key: row.key, faultsTo: label.faultsTo };
  const { [headerNames.dueAt]: _, ...carried } = headers;
  const own = { [headerNames.correlationId]: correlationOf(row.id, headers), [headerNames.run]: row.id };
  return {
    workflow,
    id,
    event: row.event,
    messageId: row.id,
    source: JSON.stringify(source),
    priority: row.priority,
    settles,
    envelope: seal({ priority: label.priority, contentType: label.contentType, headers: { ...carried, ...own } }, body),
  };
}

/** The row that a run's write may settle. One under a limit, or that has crashed, is left to its worker, which counts it. */
export function settlingOf({ row, onStart }: Held): number | undefined {
  return onStart === undefined && row.crashes === 0 ? row.seq : undefined;
}

/** As a claim would give it. */
export function firstTurnOf(origin: string, run: NewRun, seq: number): InboxRow {
  const { workflow: group, messageId: id, priority, envelope } = run;
  const [event, key] = [turnNameOf(group), turnKeyOf(run.id)];
  return { seq, origin, event, id, key, priority, group, ttlMs: undefined, envelope, attempts: 0, crashes: 0 };
}

export function startEventOf(source: string): string {
  return (JSON.parse(source) as Source).event;
}

export function timerOf({ id }: RunKey, { origin, event, key, priority, envelope }: Row, at: number): Slotted {
  const route = { destinations: [origin], isDirected: true };
  return { ...plainOutgoing, ...route, origin, event, id: newId(), key, priority, envelope, availableAt: at, slot: id };
}

/** The id of the run whose failure a dead letter's reason tells of, and the rest of the reason. */
export function failedRunOf(reason: string): { readonly id: string; readonly rest: string } | undefined {
  const [, id, rest = ""] = /^Run ("(?:[^"\\\p{Cc}]|\\["\\bfnrt]|\\u[\da-f]{4})*") failed\. (.*)/su.exec(reason) ?? [];
  return id === undefined ? undefined : { id: JSON.parse(id), rest };
}

/** The dead letter is of the start message, so its publisher gets the fault, and a replay reaches the workflow. */
export function deathOf(run: RunKey, turn: Row, source: string, error: StoredError | undefined): RunWrite["death"] {
  const { origin, event, key, faultsTo }: Source = JSON.parse(source);
  const { label, body } = unseal(turn.envelope);
  const { [headerNames.run]: id = "", ...headers } = label.headers ?? {};
  const envelope = seal({ ...label, key, faultsTo, headers }, body);
  const message = { origin, event, id, key, priority: turn.priority, group: run.workflow, ttlMs: undefined, envelope };
  const reason = joinReason({ reason: `Run ${JSON.stringify(run.id)} failed. ${error?.message}`, cause: error?.cause });
  const death = { stage: "inbox", lane: run.workflow, reason, attempts: 1, isUnknown: false } as const;
  return { message, letter: deadLetterOf(turn.origin, { ...message, seq: 0, attempts: 1 }, death) };
}
