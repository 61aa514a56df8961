import { deadLetterOf } from "../../durable/dead-letter.ts";
import { toMessage } from "../../durable/inbox/handling.ts";
import { plainOutgoing, seal } from "../../durable/outbox/envelope.ts";
import { plainDispatch } from "../../runtime/publish/dispatch-options.ts";
import type { Death, Sent } from "./exchange.ts";

/** The fault that `durable` would send for a dead letter, if its publisher has `faultsTo`. */
export function faultFor({ sent, member, reason, attempts, isUnknown }: Death): Sent | undefined {
  const { origin, dispatch } = sent;
  const { id, channel: event, key, headers, contentType, body } = sent.message;
  const envelope = seal({ key, headers, contentType, faultsTo: dispatch.faultsTo }, body);
  const row = { ...plainOutgoing, seq: 0, origin, event, id, key, attempts, envelope };
  const { fault } = deadLetterOf(member.app, row, {
    stage: "inbox",
    lane: member.consumer.group,
    reason,
    attempts,
    isUnknown,
  });
  if (fault === undefined) return undefined;
  return {
    origin: member.app,
    purpose: "event",
    dispatch: plainDispatch,
    pool: `${origin}.${fault.group}`,
    message: toMessage(fault),
  };
}
