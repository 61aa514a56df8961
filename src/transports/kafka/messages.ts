import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import type { KafkaRecord, MessageToProduce } from "@platformatic/kafka";
import type { Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { codecHeader, contentTypeOf, needsCodecHeader, transportHeaders } from "../kit/foreign.ts";
import { deadLetterHeaders, type Verdict } from "../kit/forwarding.ts";
import { brokerHeaders, isMessageId, isPartitionKey, type Message } from "../port/message.ts";

const contentTypeHeader = "content-type";
const placeHeaders = { partition: "wirepact-partition", offset: "wirepact-offset", omitted: "wirepact-omitted" };
const hidden = new Set<string>([...transportHeaders, ...Object.values(placeHeaders)]);
const empty = Buffer.alloc(0);
/** Nearly every record has these, and the driver only reads them. */
const usualTexts = new Map(
  [contentTypeHeader, brokerHeaders.id, json.contentType].map((text) => [text, Buffer.from(text)]),
);

export interface FetchedRecord extends Pick<KafkaRecord, "key" | "value" | "headers"> {
  readonly offset: number;
  readonly bytes: number;
  /** The attempts that have failed. */
  spent: number;
}

/** Where a record was read. */
export interface Origin {
  readonly channel: string;
  readonly topicId: string;
  readonly index: number;
  /** What its reader can decode. */
  readonly codecs: readonly Codec[];
}

export function recordOf(topic: string, { id, key, headers, contentType, body }: Message): MessageToProduce {
  const codec = needsCodecHeader(contentType) ? contentType : undefined;
  const fields = { [contentTypeHeader]: contentType, [brokerHeaders.id]: id, [codecHeader]: codec, ...headers };
  const value = Buffer.from(body as string | Uint8Array);
  return { topic, value, headers: new Map(encode(fields)), key: key === undefined ? key : Buffer.from(key) };
}

/** About what a record adds to a batch. */
export function bytesOf({ key, value, headers }: MessageToProduce): number {
  let bytes = 16 + (key?.length ?? 0) + (value?.length ?? 0);
  for (const [name, text] of headers as Map<Buffer, Buffer>) bytes += 4 + name.length + text.length;
  return bytes;
}

function encode(fields: Readonly<Record<string, string | undefined>>): [Buffer, Buffer][] {
  const pairs: [Buffer, Buffer][] = [];
  for (const name in fields) if (fields[name] !== undefined) pairs.push([bufferFor(name), bufferFor(fields[name])]);
  return pairs;
}

function bufferFor(text: string): Buffer {
  return usualTexts.get(text) ?? Buffer.from(text);
}

/** A record with none of Wirepact's headers is JSON, and its place in the log is its id. */
export function messageOf(record: FetchedRecord, { channel, topicId, index, codecs }: Origin): Message {
  const headers: Record<string, string> = {};
  let id: string | undefined;
  let label: string | undefined;
  let codec: string | undefined;
  for (const [given, bytes] of record.headers) {
    const name = (given ?? empty).toString().toLowerCase();
    const value = (bytes ?? empty).toString();
    if (name === brokerHeaders.id) id = value;
    else if (name === contentTypeHeader) label = value;
    else if (name === codecHeader) codec = value;
    else if (!hidden.has(name)) headers[name] = value;
  }
  return {
    id: isMessageId(id) ? id : `${topicId}:${index}:${record.offset}`,
    channel,
    key: record.key === null ? undefined : keyOf(record.key),
    headers,
    contentType: contentTypeOf(label, codec, codecs),
    body: record.value ?? empty,
  };
}

/** Another producer's key may be any bytes. A digest keeps equal keys equal. */
function keyOf(bytes: Buffer): string {
  const text = bytes.toString();
  if (isPartitionKey(text) && (text.length === bytes.length ? !text.includes("\ufffd") : isUtf8(bytes))) return text;
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}

/** The record as it came, with why and where it failed. `isWhole: false` keeps only the latter. */
export function deadLetterOf(
  topic: string,
  record: FetchedRecord,
  origin: Origin,
  verdict: Verdict,
  isWhole: boolean,
): MessageToProduce {
  const added: Record<string, string | undefined> = {
    [brokerHeaders.id]: messageOf(record, origin).id,
    ...deadLetterHeaders(origin.channel, verdict),
    [placeHeaders.partition]: String(origin.index),
    [placeHeaders.offset]: String(record.offset),
    [placeHeaders.omitted]: isWhole ? undefined : "true",
  };
  if (!isWhole) return { topic, headers: new Map(encode(added)) };
  // Each name is a buffer of its own, so a repeated header stays repeated.
  const kept = record.headers
    .map(([name, value]): [Buffer, Buffer] => [Buffer.from(name ?? empty), value ?? empty])
    .filter(([name]) => !Object.hasOwn(added, name.toString().toLowerCase()));
  const { key, value } = record;
  return { topic, headers: new Map([...kept, ...encode(added)]), ...(key && { key }), ...(value && { value }) };
}
