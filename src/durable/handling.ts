import { json } from "../codec/json.ts";
import { messageOf } from "../contract/errors.ts";
import type { Cancellation } from "../flow/cancellation.ts";
import { type Attempt, type Consumer, retryDelayMs } from "../transports/consumer.ts";
import type { Message } from "../transports/message.ts";
import { burialOf, expiredReason, storable } from "./burial.ts";
import { unseal } from "./envelope.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Held, InboxRow, Lane, Settlement } from "./rows.ts";
import { type TransactedOutcome, Transacting } from "./transacting.ts";

/** How many times a suspect may be running when its process dies, before it is taken to be the cause. */
const maxCrashesAlone = 3;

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
    const { row } = held;
    const obstacle = this.#obstacleTo(held);
    if (obstacle !== undefined) return this.#giveUp(row, obstacle);
    let message: Message;
    try {
      message = toMessage(row);
    } catch (error) {
      return this.#giveUp(row, messageOf(error));
    }
    const attempt: Attempt = { message, number: row.attempts + 1, cancellation };
    const outcome = this.#transacting?.attempt(held, attempt) ?? this.#consumer.attempt(attempt);
    return outcome.then((ended) => this.#settlementOf(row, ended));
  }

  async #giveUp(row: InboxRow, reason: string): Promise<Settlement> {
    this.#pipeline.logger.error({ ...this.#lane, messageId: row.id, reason }, "A message became a dead letter.");
    return this.#dead(row, reason, row.attempts, this.#mayHaveActed(row.crashes > 0));
  }

  #obstacleTo({ row, claimedAt }: Held): string | undefined {
    if (row.ttlMs !== undefined && row.ttlMs <= performance.now() - claimedAt) return expiredReason;
    const alone = row.crashes - 1;
    if (alone >= maxCrashesAlone || (alone > 0 && row.attempts >= this.#consumer.retry.maxAttempts)) {
      return `The process died ${row.crashes} times while it held this message, which may be the cause.`;
    }
    return undefined;
  }

  #settlementOf(row: InboxRow, outcome: TransactedOutcome): Settlement | undefined {
    const { seq } = row;
    const attempts = row.attempts + 1;
    if (outcome.kind === "committed") return undefined;
    if (outcome.kind === "ended") return this.#dead(row, outcome.reason, attempts, true);
    if (outcome.kind !== "failed") return { kind: outcome.kind === "handled" ? "handled" : "released", seq };
    const delayMs = retryDelayMs(outcome, attempts, this.#consumer.retry);
    if (delayMs === undefined)
      return this.#dead(row, outcome.reason, attempts, this.#mayHaveActed(outcome.isUncertain));
    return { kind: "retry", seq, delayMs, reason: storable(outcome.reason) };
  }

  /** A transactional handler that did not commit is known to have had no effect. */
  #mayHaveActed(wasCutShort: boolean): boolean {
    return wasCutShort && !this.#consumer.isTransactional;
  }

  #dead(row: InboxRow, reason: string, attempts: number, isUnknown: boolean): Settlement {
    const burial = burialOf(this.#pipeline.app, row, {
      stage: "inbox",
      lane: this.#lane.group,
      reason,
      attempts,
      isUnknown,
    });
    return { kind: "dead", seq: row.seq, burial };
  }
}

function toMessage({ id, event, key, envelope }: InboxRow): Message {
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
