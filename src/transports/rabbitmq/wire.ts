import { createHash } from "node:crypto";
import { unescape as percentDecode } from "node:querystring";
import type { ConsumeMessage, MessageProperties } from "amqplib";
import { type Body, type Codec, maxDepth } from "../../codec/codec.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
import { newId } from "../../flow/ids.ts";
import { codecHeader, contentTypeOf, needsCodecHeader, transportHeaders } from "../kit/foreign.ts";
import { brokerHeaders, type Headers, isMessageId, isPartitionKey, type Message } from "../port/message.ts";

export const ticketHeader = "wirepact-ticket";
const maxNameBytes = 255;

export interface Parcel {
  readonly body: Body;
  readonly messageId: string;
  readonly contentType: string | undefined;
  readonly headers: Headers | undefined;
  readonly isPersistent: boolean;
  /** In milliseconds. */
  readonly expiration: number | undefined;
  /** What a failed message's producer said of it. Its expiration and user id do not travel on. */
  readonly kept: Omit<MessageProperties, "expiration" | "userId"> | undefined;
}

export interface Delivery {
  readonly tag: number;
  readonly message: Message;
  /** Counts from 1. */
  readonly attempt: number;
  readonly receivedAt: number;
  readonly isRedelivered: boolean;
  readonly hasOwnId: boolean;
  readonly properties: MessageProperties;
}

/** These describe one journey through the broker, so a handler does not see them and a retry does not repeat them. */
const ofTheJourney = new Set<string>([
  ...transportHeaders,
  ticketHeader,
  "x-death",
  "x-delivery-count",
  ...["first", "last"].flatMap((which) => ["queue", "reason", "exchange"].map((what) => `x-${which}-death-${what}`)),
]);

export function parcelOf(message: Message, isPersistent: boolean, expiration?: number): Parcel {
  const { id: messageId, key, contentType, body } = message;
  let headers: Headers | undefined;
  for (const name in message.headers) {
    headers = message.headers;
    if (name.length <= maxNameBytes) continue;
    throw new WirepactError("too_large", `The header name ${quote(name)} passes RabbitMQ's ${maxNameBytes} bytes.`);
  }
  if (key !== undefined) headers = { ...headers, [brokerHeaders.key]: encodeURIComponent(key) };
  if (needsCodecHeader(contentType)) headers = { ...headers, [codecHeader]: contentType };
  return { body, messageId, contentType, headers, isPersistent, expiration, kept: undefined };
}

/** A failed message's copy, with more headers. One that is not whole has only those, its id and its body. */
export function copyOf(delivery: Delivery, added: Headers, isWhole: boolean, expiration?: number): Parcel {
  const { message, properties } = delivery;
  const parcel = parcelOf(isWhole ? message : { ...message, key: undefined, headers: {} }, true, expiration);
  const headers = { ...parcel.headers, ...added };
  if (!isWhole) return { ...parcel, headers };
  const { messageId, contentType } = properties;
  return { ...parcel, headers, messageId: messageId || message.id, contentType, kept: properties };
}

/** Reads a message from any producer. It never throws. */
export function deliveryOf({ fields, properties, content }: ConsumeMessage, codecs: readonly Codec[]): Delivery {
  const given = properties.headers ?? {};
  const headers: Record<string, string> = {};
  const journey: Record<string, string> = {};
  for (const spelling in given) {
    const name = spelling.toLowerCase();
    (ofTheJourney.has(name) ? journey : headers)[name] = textOf(given[spelling]);
  }
  // A dead letter that is put back starts afresh.
  const attempt = brokerHeaders.reason in journey ? 1 : Number(journey[brokerHeaders.attempt]);
  const id = properties.messageId || journey[brokerHeaders.id];
  const message = {
    id: idOf(id),
    // A message that is put back by its queue's name has that as its routing key.
    channel: (fields.exchange === "" && journey[brokerHeaders.channel]) || fields.routingKey,
    key: keyOf(journey[brokerHeaders.key]),
    headers,
    contentType: contentTypeOf(properties.contentType, journey[codecHeader], codecs),
    body: content,
  };
  return {
    tag: fields.deliveryTag,
    message,
    attempt: Number.isSafeInteger(attempt) && attempt > 0 ? attempt : 1,
    receivedAt: performance.now(),
    isRedelivered: fields.redelivered,
    hasOwnId: Boolean(id),
    properties,
  };
}

function textOf(value: unknown): string {
  if (typeof value !== "object" || Buffer.isBuffer(value)) return String(value);
  return value === null ? "" : JSON.stringify(value, shallow());
}

/** Tables may nest deeply enough to overflow the stack, so only so many are written out. */
function shallow(): (name: string, value: unknown) => unknown {
  let tables = 0;
  return (_, value) => (typeof value === "object" && ++tables > maxDepth ? null : value);
}

/** Equal bodies may be different messages, so one that has no id gets a new one, never a digest of its body. */
function idOf(given: string | undefined): string {
  if (!given) return newId();
  const text: string = given;
  return isMessageId(given) ? given : createHash("sha256").update(text).digest("hex");
}

function keyOf(encoded: string | undefined): string | undefined {
  if (encoded === undefined) return undefined;
  const key = percentDecode(encoded);
  return isPartitionKey(key) ? key : undefined;
}
