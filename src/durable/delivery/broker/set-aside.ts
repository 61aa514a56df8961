import { isAppName } from "../../../contract/names.ts";
import { newId } from "../../../flow/ids.ts";
import { isMessageId, isPartitionKey, limits, type Message } from "../../../transports/port/message.ts";
import { correlationOf, storable } from "../../dead-letter.ts";
import { fitsLabel, maxLabelBytes, rankOf, seal } from "../../outbox/envelope.ts";
import type { Pipeline } from "../../pipeline.ts";
import { isEventName } from "../../ports/remote.ts";
import type { SetAside } from "../../ports/rows.ts";
import { channelOfApp, foreignOrigin, outboxHeaders } from "./wire.ts";

/** A body that is over `maxMessageBytes` is kept up to this size, so that it can be replayed under a higher limit. */
const keptBytes = 16 * 1024 * 1024;
const headersRoom = maxLabelBytes - limits.headerBytes;

/**
 * Makes a dead letter in the store of a message that ingress cannot accept. Where the letter lacks some of the message,
 * `isWhole` is false, and the broker must keep the original.
 */
export function letterOf({ app, settings }: Pipeline, message: Message, why: string): SetAside & { isWhole: boolean } {
  const { channel, contentType, body } = message;
  const {
    [outboxHeaders.origin]: origin,
    [outboxHeaders.targetedEvent]: targeted,
    [outboxHeaders.event]: named = targeted,
    [outboxHeaders.group]: group,
  } = message.headers;
  const isDirect = channel === channelOfApp(app);
  const key = isPartitionKey(message.key) ? message.key : undefined;
  const headers = fitting(message.headers);
  const hasBody = Buffer.byteLength(body) <= Math.max(keptBytes, settings.maxMessageBytes);
  const isWhole = hasBody && Object.keys(headers).length === Object.keys(message.headers).length;
  const label = { key, headers, contentType: fitsLabel(contentType) ? contentType : undefined };
  const id = isMessageId(message.id) ? message.id : newId();
  const lack = isWhole ? "" : ` Its ${hasBody ? "largest headers are" : "body is"} only in the broker's dead letters.`;
  return {
    id: newId(),
    isWhole,
    reason: storable(why + lack),
    correlationId: correlationOf(id, headers),
    message: {
      origin: origin !== undefined && isAppName(origin) ? origin : foreignOrigin,
      event: isDirect && named !== undefined && isEventName(named) ? named : channel,
      group: isDirect && fitsLabel(group) ? group : undefined,
      ...{ id, key, priority: rankOf("normal"), ttlMs: undefined, envelope: seal(label, hasBody ? body : "") },
    },
  };
}

/** As many headers as a label has room for, smallest first. */
function fitting(headers: Message["headers"]): Message["headers"] {
  const sized = Object.entries(headers).map((entry) => ({ entry, bytes: Buffer.byteLength(JSON.stringify(entry)) }));
  let total = 0;
  const kept = sized
    .sort((one, other) => one.bytes - other.bytes)
    .filter(({ bytes }) => {
      total += bytes;
      return total <= headersRoom;
    });
  return Object.fromEntries(kept.map(({ entry }) => entry));
}
