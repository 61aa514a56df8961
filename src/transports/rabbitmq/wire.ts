import { createHash } from "node:crypto";
import { unescape as percentDecode } from "node:querystring";
import type { Options, Message as Raw } from "amqplib";
import { type Codec, maxDepth } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { newId } from "../../flow/ids.ts";
import { codecHeader, contentTypeOf, needsCodecHeader, transportHeaders } from "../kit/foreign.ts";
import { brokerHeaders, type Headers, isMessageId, isPartitionKey, type Message } from "../port/message.ts";
import type { Session } from "./consuming/session.ts";

export const ticketHeader = "wirepact-ticket";
/** On a retry: when it is due, in milliseconds since the epoch. */
export const dueHeader = "wirepact-due";
const countHeader = "x-delivery-count";

export interface Outgoing {
  readonly body: Buffer;
  readonly properties: Options.Publish & { readonly messageId: string };
}

export interface Delivery {
  readonly raw: Raw;
  readonly session: Session;
  readonly message: Message;
  /** Counts from 1. */
  readonly attempt: number;
  readonly receivedAt: number;
  readonly hasOwnId: boolean;
}

/** These describe one journey through the broker, so a handler does not see them and a retry does not repeat them. */
const ofTheJourney = new Set<string>([
  ...transportHeaders,
  ticketHeader,
  dueHeader,
  "x-death",
  countHeader,
  "x-acquired-count",
  ...["first", "last"].flatMap((which) => ["queue", "reason", "exchange"].map((what) => `x-${which}-death-${what}`)),
]);

/** The driver would send properties that pass a frame, and the broker would close the connection. */
export function outgoingOf(message: Message, given: Options.Publish, frameBytes: number): Outgoing {
  const { id: messageId, key, contentType } = message;
  const headers = { ...message.headers, ...given.headers };
  if (key !== undefined) headers[brokerHeaders.key] = encodeURIComponent(key);
  if (needsCodecHeader(contentType)) headers[codecHeader] = contentType;
  const properties = { messageId, contentType, ...given, headers, mandatory: true };
  // As JSON they take no less room than on the wire.
  if (Buffer.byteLength(JSON.stringify(properties)) > frameBytes)
    throw new WirepactError("too_large", `The headers of a message for "${message.channel}" pass an AMQP frame.`);
  return { body: bufferOf(message.body), properties };
}

/** A failed message's copy, with more headers. One that is not whole has only those, its id and its body. */
export function copyOf({ message, raw }: Delivery, headers: Headers, isWhole: boolean, frameBytes: number): Outgoing {
  const own = { headers, persistent: true, expiration: expirationOf(headers), userId: undefined };
  if (!isWhole) return outgoingOf({ ...message, key: undefined, headers: {} }, own, frameBytes);
  return outgoingOf(
    message,
    { ...raw.properties, ...own, messageId: raw.properties.messageId || message.id },
    frameBytes,
  );
}

/** The same message with no deliveries counted, and what is left of its delay. */
export function renewalOf({ content, properties }: Raw): Outgoing {
  const headers = { ...properties.headers, [countHeader]: undefined, [ticketHeader]: undefined };
  const expiration = properties.expiration && (expirationOf(headers) ?? properties.expiration);
  const own = { headers, expiration, messageId: properties.messageId || newId(), userId: undefined, mandatory: true };
  return { body: content, properties: { ...properties, ...own } };
}

function expirationOf({ [dueHeader]: dueAt }: Readonly<Record<string, unknown>>): number | undefined {
  return dueAt === undefined ? undefined : Math.max(0, Number(dueAt) - Date.now());
}

/** How often a quorum queue has given the message out before. A classic queue does not count. */
export function deliveriesOf({ fields, properties }: Raw): number {
  return (fields.redelivered && Number(properties.headers?.[countHeader])) || 0;
}

/** Reads a message from any producer. It never throws. */
export function deliveryOf(raw: Raw, session: Session, codecs: readonly Codec[]): Delivery {
  const { fields, properties, content } = raw;
  const given = properties.headers ?? {};
  const headers: Record<string, string> = {};
  const journey: Record<string, string> = {};
  for (const spelling in given) {
    const name = spelling.toLowerCase();
    (ofTheJourney.has(name) ? journey : headers)[name] = textOf(given[spelling]);
  }
  // A dead letter that is put back starts afresh.
  const said = brokerHeaders.reason in journey ? 1 : Number(journey[brokerHeaders.attempt]);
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
  const attempt = Number.isSafeInteger(said) && said > 0 ? said : 1;
  return { raw, session, message, attempt, receivedAt: performance.now(), hasOwnId: Boolean(id) };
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
