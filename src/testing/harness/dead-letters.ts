import { WirepactError } from "../../contract/errors.ts";
import { deadLetterOf } from "../../durable/dead-letter.ts";
import { toMessage } from "../../durable/inbox/handling/handling.ts";
import { plainOutgoing, seal } from "../../durable/outbox/envelope.ts";
import type { Row } from "../../durable/ports/rows.ts";
import { plainDispatch } from "../../runtime/publish/dispatch-options.ts";
import type { Sent } from "./delivery.ts";
import type { Death } from "./exchange.ts";

/** A message that a subscriber gave up on. */
export interface GivenUp {
  readonly event: string;
  readonly messageId: string;
  readonly app: string;
  readonly group: string | undefined;
  readonly reason: string;
  readonly attempts: number;
}

export class HarnessDeadLetters {
  readonly #send: (sent: Sent) => void;
  readonly #deaths = new Map<GivenUp, Death>();

  constructor(send: (sent: Sent) => void) {
    this.#send = send;
  }

  bury(death: Death): GivenUp {
    const { sent, member, reason, attempts } = death;
    const { channel: event, id: messageId } = sent.message;
    const letter = { event, messageId, app: member.app, group: member.consumer.group, reason, attempts };
    this.#deaths.set(letter, death);
    const fault = faultFor(death);
    if (fault !== undefined) this.#send(fault);
    return letter;
  }

  list(): GivenUp[] {
    return [...this.#deaths.keys()];
  }

  has(letter: GivenUp | undefined): boolean {
    return letter !== undefined && this.#deaths.has(letter);
  }

  /** Returns how many it has sent again, in the order of their deaths. One with no group has nowhere to go. */
  replay(letters: readonly GivenUp[]): number {
    if (!Array.isArray(letters) || letters.some((letter) => typeof letter?.messageId !== "string")) {
      throw new WirepactError("invalid_argument", "replayDeadLetters() takes an array of what deadLetters() gives.");
    }
    const before = this.#deaths.size;
    for (const [letter, { sent, member }] of this.#deaths) {
      const { pool } = member.consumer;
      if (pool === undefined || !letters.includes(letter)) continue;
      const { origin, purpose, message } = sent;
      const { priority, faultsTo } = sent.dispatch;
      this.#send({ origin, purpose, message, pool, dispatch: { ...plainDispatch, priority, faultsTo } });
      this.#deaths.delete(letter);
    }
    return before - this.#deaths.size;
  }
}

/** A message as a store would have it. */
export function rowOf({ origin, dispatch, message }: Sent, attempts = 0): Row {
  const { id, channel: event, key, headers, contentType, body } = message;
  const envelope = seal({ key, headers, contentType, faultsTo: dispatch.faultsTo }, body);
  return { ...plainOutgoing, seq: 0, origin, event, id, key, attempts, envelope };
}

/** The fault that `durable` would send for a dead letter, if its publisher has `faultsTo`. A copy makes none. */
function faultFor({ sent, member, reason, attempts, isUnknown }: Death): Sent | undefined {
  if (member.consumer.group === undefined) return undefined;
  const death = { stage: "inbox", lane: member.consumer.group, reason, attempts, isUnknown } as const;
  const { fault } = deadLetterOf(member.app, rowOf(sent, attempts), death);
  if (fault === undefined) return undefined;
  return {
    origin: member.app,
    purpose: "event",
    dispatch: plainDispatch,
    pool: `${sent.origin}.${fault.group}`,
    message: toMessage(fault),
  };
}
