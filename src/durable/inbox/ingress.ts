import { messageOf, quote, WirepactError } from "../../contract/errors.ts";
import { isFaultName } from "../../contract/event.ts";
import { isMessageId } from "../../transports/port/message.ts";
import { rankOf, unseal } from "../outbox/envelope.ts";
import type { Pipeline } from "../pipeline.ts";
import { isEventName, maxTtlMs, type Receipt, type RemoteMessage } from "../ports/remote.ts";
import type { StoredMessage } from "../ports/rows.ts";

/** Rejects each message that could never be stored, and commits the rest together. */
export async function receive(
  pipeline: Pipeline,
  origin: string,
  messages: readonly RemoteMessage[],
): Promise<Receipt> {
  const stored: StoredMessage[] = [];
  const receipt = messages.map((message) => {
    try {
      stored.push(admit(pipeline, origin, message));
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  });
  if (stored.length > 0) await pipeline.store.inbox.receive(stored, pipeline.settings.unrouted === "drop");
  return receipt;
}

function admit(
  { app, settings }: Pipeline,
  origin: string,
  { id, event, ttlMs, envelope }: RemoteMessage,
): StoredMessage {
  if (!isMessageId(id)) throw new WirepactError("malformed", `The id ${quote(id)} is not usable.`);
  if (!isEventName(event)) throw new WirepactError("malformed", `The event name ${quote(event)} is not usable.`);
  if (ttlMs !== undefined && !(Number.isInteger(ttlMs) && ttlMs <= maxTtlMs)) {
    throw new WirepactError("malformed", `The TTL ${quote(ttlMs)} is not usable.`);
  }
  const { label, body } = unseal(envelope);
  if (isFaultName(event)) {
    if (label.group === undefined) throw new WirepactError("malformed", "The fault is addressed to no group.");
  } else if (body.length > settings.maxMessageBytes) {
    throw new WirepactError(
      "too_large",
      `The body takes ${body.length} bytes, and the maxMessageBytes of "${app}" is ${settings.maxMessageBytes}.`,
    );
  }
  return { origin, event, id, key: label.key, priority: rankOf(label.priority), group: label.group, ttlMs, envelope };
}
