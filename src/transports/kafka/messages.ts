import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import type { Codec } from "../../codec/codec.ts";
import { codecHeader, contentTypeOf, needsCodecHeader, transportHeaders } from "../kit/foreign.ts";
import { deadLetterHeaders, type Verdict } from "../kit/forwarding.ts";
import { brokerHeaders, isMessageId, isPartitionKey, type Message } from "../port/message.ts";
import { type FetchedRecord, readHeaders } from "./batch-reader.ts";
import type { Field, OutgoingRecord } from "./batch-writer.ts";

const contentTypeHeader = "content-type";
const placeHeaders = { partition: "wirepact-partition", offset: "wirepact-offset", omitted: "wirepact-omitted" };
const hidden = new Set<string>([...transportHeaders, ...Object.values(placeHeaders)]);
const empty = Buffer.alloc(0);

/** Where a record was read. */
export interface Origin {
  readonly channel: string;
  readonly topicId: string;
  readonly index: number;
  /** What its reader can decode. */
  readonly codecs: readonly Codec[];
}

export function recordOf({ id, key, headers, contentType, body }: Message): OutgoingRecord {
  const fields: Field[] = [contentTypeHeader, contentType, brokerHeaders.id, id];
  if (needsCodecHeader(contentType)) fields.push(codecHeader, contentType);
  for (const name in headers) fields.push(name, headers[name] as string);
  return { key: key === undefined ? null : Buffer.from(key), value: body as string | Uint8Array, headers: fields };
}

/** A record with none of Wirepact's headers is JSON, and its place in the log is its id. */
export function messageOf(record: FetchedRecord, { channel, topicId, index, codecs }: Origin): Message {
  const headers: Record<string, string> = {};
  let id: string | undefined;
  let label: string | undefined;
  let codec: string | undefined;
  readHeaders(record.headers, (given, start, end) => {
    const name = given.toLowerCase();
    const value = record.headers.toString("utf8", start, end);
    if (name === brokerHeaders.id) id = value;
    else if (name === contentTypeHeader) label = value;
    else if (name === codecHeader) codec = value;
    else if (!hidden.has(name)) headers[name] = value;
  });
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
  record: FetchedRecord,
  origin: Origin,
  verdict: Verdict,
  isWhole: boolean,
): OutgoingRecord {
  const added: Record<string, string | undefined> = {
    [brokerHeaders.id]: messageOf(record, origin).id,
    ...deadLetterHeaders(origin.channel, verdict),
    [placeHeaders.partition]: String(origin.index),
    [placeHeaders.offset]: String(record.offset),
    [placeHeaders.omitted]: isWhole ? undefined : "true",
  };
  const headers: Field[] = [];
  readHeaders(record.headers, (name, start, end) => {
    if (isWhole && !Object.hasOwn(added, name.toLowerCase())) headers.push(name, record.headers.subarray(start, end));
  });
  for (const [name, value] of Object.entries(added)) if (value !== undefined) headers.push(name, value);
  return isWhole ? { key: record.key, value: record.value, headers } : { key: null, value: null, headers };
}
