import { json } from "../../../codec/json.ts";
import { messageOf } from "../../../contract/errors.ts";
import type { Cancellation } from "../../../flow/cancellation.ts";
import { type Attempt, type Consumer, retryDelayMs } from "../../../transports/port/consumer.ts";
import type { Message } from "../../../transports/port/message.ts";
import { deadLetterOf, expiredReason, storable, withLastError } from "../../dead-letter.ts";
import { unseal } from "../../outbox/envelope.ts";
import type { Pipeline } from "../../pipeline.ts";
import type { BatchRows } from "../../ports/followers.ts";
import { joinReason, splitReason } from "../../ports/reasons.ts";
import {
  type Held,
  type InboxRow,
  type Lane,
  type Settlement,
  type StoredMessage,
  suspectCrashes,
} from "../../ports/rows.ts";
import { type Body, type TransactedOutcome, Transacting } from "./transacting.ts";

/** How many times a suspect may be running when its process dies, before it is taken to be the cause. */
const maxCrashesAlone = 3;
/** A blocked process looks dead until it wakes, so the verdict waits this many leases: a minute, by default. */
const verdictLeases = 12;
const abandonAgainMs = 1000;

/** Takes one claimed row through one attempt, and decides how it is settled. */
export class Handling {
  readonly #pipeline: Pipeline;
  readonly #consumer: Consumer;
  readonly #lane: Lane;
  readonly #transacting: Transacting | undefined;

  constructor(pipeline: Pipeline, consumer: Consumer, lane: Lane) {
    this.#pipeline = pipeline;
    this.#consumer = consumer;
    this.#lane = lane;
    this.#transacting = consumer.isTransactional ? new Transacting(pipeline, consumer, lane) : undefined;
  }

  /** Resolves to `undefined` when the handler's own transaction has settled the row. It never rejects. */
  run(held: Held, cancellation: Cancellation): Promise<Settlement | undefined> {
    const attempt = this.attemptOf(held, cancellation);
    const settling =
      "then" in attempt ? attempt : this.attempt(held, attempt).then((ended) => this.settlementOf(held.row, ended));
    const { abandon } = this.#consumer;
    if (abandon === undefined) return settling;
    return settling.then((end) => (end?.kind === "dead" ? abandoned(abandon, held, cancellation, end) : end));
  }

  get deadlockedAt(): number {
    return this.#transacting?.deadlockedAt ?? Number.NEGATIVE_INFINITY;
  }

  attempt(held: Held, attempt: Attempt, batch?: BatchRows): Promise<TransactedOutcome> {
    if (this.#transacting === undefined) return this.#consumer.attempt(attempt);
    return this.transact(held, batch, (transact) => this.#consumer.attempt({ ...attempt, transact }));
  }

  /** For a transactional consumer. */
  transact(held: Held, batch: BatchRows | undefined, body: Body): Promise<TransactedOutcome> {
    return (this.#transacting as Transacting).attempt(held, batch, body);
  }

  /** The row's next attempt, or its settlement if it is not to run. */
  attemptOf(held: Held, cancellation: Cancellation): Attempt | Promise<Settlement> {
    const { row, claimedAt } = held;
    if (row.ttlMs !== undefined && row.ttlMs <= performance.now() - claimedAt) {
      return this.#giveUp(row, withLastError(expiredReason, row));
    }
    if (this.#killsItsProcess(row)) return this.#condemn(row);
    let message: Message;
    try {
      message = toMessage(row);
    } catch (error) {
      return this.#giveUp(row, messageOf(error));
    }
    return { message, number: row.attempts + 1, cancellation, onStart: held.onStart, claim: held };
  }

  async #giveUp(row: InboxRow, reason: string): Promise<Settlement> {
    const fate =
      this.#consumer.group === undefined ? "was dropped by a subscription with no group" : "became a dead letter";
    this.#pipeline.logger.error({ ...this.#lane, messageId: row.id, reason }, `A message ${fate}.`);
    return this.#dead(row, reason, row.attempts, false);
  }

  #killsItsProcess({ crashes, attempts }: InboxRow): boolean {
    const alone = crashes - suspectCrashes;
    return alone >= maxCrashesAlone || (alone > 0 && attempts >= this.#consumer.retry.maxAttempts);
  }

  async #condemn(row: InboxRow): Promise<Settlement> {
    const { seq, crashes, crashedMsAgo = Number.POSITIVE_INFINITY } = row;
    const reason = `The process died ${crashes} times while it held this message, which may be the cause.`;
    const delayMs = verdictLeases * this.#pipeline.settings.leaseMs - crashedMsAgo;
    if (delayMs <= 0) return this.#giveUp(row, reason);
    this.#pipeline.logger.warn(
      { ...this.#lane, messageId: row.id, reason, delayMs },
      "A message is set aside. It becomes a dead letter, unless a process that held it was only blocked and comes back.",
    );
    return { kind: "released", seq, delayMs };
  }

  settlementOf(row: InboxRow, outcome: TransactedOutcome): Settlement | undefined {
    const { seq } = row;
    const attempts = row.attempts + 1;
    if (outcome.kind === "committed") return undefined;
    if (outcome.kind === "handled") return { kind: "handled", seq };
    if (outcome.kind === "ended") return this.#dead(row, outcome.reason, attempts, true);
    if (outcome.kind !== "failed") return { kind: "released", seq, isUnknown: this.#mayHaveActed(true) };
    const delayMs = retryDelayMs(outcome, attempts, this.#consumer.retry);
    const isUnknown = this.#mayHaveActed(outcome.isUncertain);
    if (delayMs === undefined) return this.#dead(row, joinReason(outcome), attempts, isUnknown);
    return {
      kind: "retry",
      seq,
      delayMs,
      reason: storable(joinReason(outcome)),
      isUnknown,
      isSnooze: outcome.isSnooze,
      awaitsVersion: outcome.awaitsVersion,
    };
  }

  /** A transactional handler that did not commit is known to have had no effect. */
  #mayHaveActed(wasCutShort: boolean): boolean {
    return wasCutShort && !this.#consumer.isTransactional;
  }

  #dead(row: InboxRow, reason: string, attempts: number, isUnknown: boolean): Settlement {
    const letter = deadLetterOf(this.#pipeline.app, row, {
      stage: "inbox",
      lane: this.#lane.group,
      reason,
      attempts,
      isUnknown: isUnknown || row.isUnknown === true,
    });
    return { kind: "dead", seq: row.seq, letter };
  }
}

/** A turn that is given up fails its run, whose dead letter stands for its own. */
async function abandoned(
  abandon: NonNullable<Consumer["abandon"]>,
  held: Held,
  cancellation: Cancellation,
  dead: Extract<Settlement, { kind: "dead" }>,
): Promise<Settlement> {
  const { seq, letter } = dead;
  let message: Message;
  try {
    message = toMessage(held.row);
  } catch {
    return dead;
  }
  return abandon(
    { message, number: letter.attempts, cancellation, claim: held },
    splitReason(letter.reason).reason,
  ).then(
    (hasFailed) => (hasFailed ? { kind: "handled", seq } : dead),
    () => ({ kind: "released", seq, delayMs: abandonAgainMs }),
  );
}

export function toMessage({
  id,
  event,
  key,
  envelope,
}: Pick<StoredMessage, "id" | "event" | "key" | "envelope">): Message {
  const { label, body } = unseal(envelope);
  return {
    id,
    channel: event,
    key,
    headers: label.headers ?? {},
    contentType: label.contentType ?? json.contentType,
    body,
  };
}
