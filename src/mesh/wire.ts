import protobuf from "protobufjs";
import { WirepactError } from "../contract/errors.ts";
import { maxBatch, maxTtlMs, type Receipt, type RemoteMessage } from "../durable/ports/remote.ts";
import { meshProto } from "./proto-text.ts";
import { maxRecordBytes } from "./registry.ts";

export const deliverPath = "/mesh/deliver";
/** For a batch with a message that was published with `to`. A receiver that cannot honour that lacks the route. */
export const deliverTargetedPath = "/mesh/deliver-targeted";
export const greetPath = "/mesh/greet";
export const comparePath = "/mesh/compare";
export const jsonType = "application/json";
export const protobufType = "application/x-protobuf";
export const signatureHeader = "wirepact-signature";

/** Both ends give it, since a parser may refuse a request before the receiver sees it. */
export const mountRemedy =
  'Mount the mesh\'s handler before any body parser. In Fastify, that is addHook("onRequest", handler).';

/** Room for a message's id, event name, TTL and framing. */
const messageOverheadBytes = 512;
const maxReasonLength = 500;
export const maxAnswerBytes = maxBatch.count * (messageOverheadBytes + 3 * maxReasonLength);

/** A greeting holds two records' worth of subscriptions. */
export const maxNoteBytes = 2 * maxRecordBytes;

/** Gives `undefined` for a body that is not JSON. */
export function jsonOf(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

/** The longest request that a full batch can make, among apps with the same limit on a message. */
export function maxRequestBytes(maxEnvelopeBytes: number): number {
  return maxBatch.bytes + maxEnvelopeBytes + maxBatch.count * messageOverheadBytes;
}

interface Ack {
  readonly id: string;
  readonly rejection?: string | null | undefined;
}

const schema = protobuf.parse(meshProto).root.resolveAll();
const Request = schema.lookupType("wirepact.mesh.DeliverRequest");
const Message = schema.lookupType("wirepact.mesh.Message");
const Response = schema.lookupType("wirepact.mesh.DeliverResponse");

/** Field 1, length-delimited. */
const messagesTag = 0x0a;

export function encodeBatch(batch: readonly RemoteMessage[]): Uint8Array {
  const messages = batch.map(({ id, event, ttlMs, envelope }) => ({
    id,
    event,
    ttlMs: ttlMs === undefined ? undefined : Math.max(0, Math.ceil(ttlMs)),
    envelope,
  }));
  return Request.encode({ messages }).finish();
}

/** Throws `malformed` or `too_large`. Messages are decoded one by one, so that a broken one fails alone. */
export function decodeBatch(body: Buffer): RemoteMessage[] {
  const reader = protobuf.Reader.create(body);
  const messages: RemoteMessage[] = [];
  try {
    while (reader.pos < reader.len && messages.length <= maxBatch.count) {
      const tag = reader.uint32();
      if (tag === messagesTag) messages.push(decodeMessage(reader.bytes()));
      else reader.skipType(tag & 7);
    }
  } catch {
    throw new WirepactError("malformed", "The body is not a Protobuf DeliverRequest.");
  }
  if (messages.length === 0) throw new WirepactError("malformed", "The body has no Protobuf message in field 1.");
  if (messages.length > maxBatch.count) {
    throw new WirepactError("too_large", `The batch has more than ${maxBatch.count} messages. Send it in parts.`);
  }
  return messages;
}

/** A message that does not decode has no id, for which ingress rejects it. */
function decodeMessage(bytes: Uint8Array): RemoteMessage {
  try {
    const decoded = Message.decode(bytes);
    const { id, event, ttlMs, envelope } = decoded as unknown as RemoteMessage;
    return {
      id,
      event,
      // An absent field reads as 0, from the prototype.
      ttlMs: Object.hasOwn(decoded, "ttlMs") ? Math.min(Number(ttlMs), maxTtlMs) : undefined,
      envelope: envelope.length === 0 ? new Uint8Array() : envelope,
    };
  } catch {
    return { id: "", event: "", ttlMs: undefined, envelope: new Uint8Array() };
  }
}

export function encodeReceipt(messages: readonly RemoteMessage[], receipt: Receipt): Uint8Array {
  const acks = messages.map(({ id }, index): Ack => ({ id, rejection: clip(receipt[index]) }));
  return Response.encode({ acks }).finish();
}

/** Gives `undefined` unless the body answers exactly these messages, in order. */
export function decodeReceipt(body: Buffer, messages: readonly RemoteMessage[]): Receipt | undefined {
  let acks: readonly Ack[];
  try {
    ({ acks } = Response.decode(body) as unknown as { acks: Ack[] });
  } catch {
    return undefined;
  }
  if (acks.length !== messages.length || acks.some(({ id }, index) => id !== messages[index]?.id)) return undefined;
  return acks.map(({ rejection }) => (rejection === "" ? "No reason was given." : clip(rejection ?? undefined)));
}

/** A peer's words end up in the store, so they are kept short, well formed and free of control characters. */
export function clip(reason: string | undefined): string | undefined {
  return reason?.slice(0, maxReasonLength).replace(/[\p{Control}\p{Surrogate}]/gu, " ");
}
