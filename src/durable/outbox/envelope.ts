import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { type Headers, isPartitionKey, limits, type Priority, priorities } from "../../transports/port/message.ts";

/*
 * An envelope is one line of JSON, a line feed, and the body. It is written once, at publish, and those same bytes
 * are stored, sent and stored again; only `markUnknown` adds to them. Members that have their default value are left out.
 */

export interface Label {
  readonly key?: string | undefined;
  readonly priority?: Priority | undefined;
  readonly contentType?: string | undefined;
  readonly headers?: Headers | undefined;
  /** The publisher's group that is told of dead letters. */
  readonly faultsTo?: string | undefined;
  /** The one group that may have this message. */
  readonly group?: string | undefined;
  /** It is the replay of a dead letter whose outcome was unknown. */
  readonly wasUnknown?: boolean | undefined;
}

export interface Envelope {
  readonly label: Label;
  readonly body: Uint8Array;
}

/** Leaves room for the largest key, headers and fault details, even if JSON must escape all of them. */
export const maxLabelBytes = 8 * limits.headerBytes;

const lineFeed = 0x0a;

export function seal(label: Label, body: Body): Uint8Array {
  const line = `${JSON.stringify({
    key: label.key,
    priority: label.priority === "normal" ? undefined : label.priority,
    contentType: label.contentType === json.contentType ? undefined : label.contentType,
    headers: isEmpty(label.headers) ? undefined : label.headers,
    faultsTo: label.faultsTo,
    group: label.group,
  })}\n`;
  return typeof body === "string" ? Buffer.from(line + body) : Buffer.concat([Buffer.from(line), body]);
}

/** Throws `malformed` for bytes that `seal` could not have made. Unknown members of the label are ignored. */
export function unseal(envelope: Uint8Array): Envelope {
  const bytes = bufferOf(envelope);
  const end = bytes.indexOf(lineFeed);
  if (end < 0 || end > maxLabelBytes) throw malformed(`has no line feed in its first ${maxLabelBytes} bytes`);
  let label: Label;
  try {
    label = JSON.parse(bytes.toString("utf8", 0, end));
  } catch {
    throw malformed("does not start with a line of JSON");
  }
  const unfit = unfitMemberOf(label);
  if (unfit !== undefined) throw malformed(`has an unusable ${unfit}`);
  return { label, body: bytes.subarray(end + 1) };
}

/** Reads a row that is giving up, which must work even if it was damaged: its bytes then all count as its body. */
export function salvage(envelope: Uint8Array): Envelope {
  try {
    return unseal(envelope);
  } catch {
    return { label: {}, body: envelope };
  }
}

export const unknownMark = '"wasUnknown":true';

/** Puts `wasUnknown` first in the label, where it goes with the message through every stage. */
export function markUnknown(envelope: Uint8Array): Uint8Array {
  const bytes = bufferOf(envelope);
  const label = bytes.subarray(0, bytes.indexOf(lineFeed) + 1);
  const at = label.indexOf("{") + 1;
  if (at === 0 || label.includes(unknownMark)) return envelope;
  const member = label.includes('"') ? `${unknownMark},` : unknownMark;
  return Buffer.concat([bytes.subarray(0, at), Buffer.from(member), bytes.subarray(at)]);
}

/** The number under which stores sort a priority. */
export function rankOf(priority: Priority = "normal"): number {
  return priorities.indexOf(priority);
}

/** What a message has when nothing is asked for it: no key, no time, and nobody named. */
export const plainOutgoing = {
  key: undefined,
  priority: rankOf(),
  group: undefined,
  ttlMs: undefined,
  delayMs: undefined,
  availableAt: undefined,
  destinations: [],
  isDirected: false,
} as const;

/** Whether a content type or a group can stand in a label. */
export function fitsLabel(value: unknown): boolean {
  return isText(value) && /^[ -~]{1,100}$/.test(value);
}

function unfitMemberOf(label: Label): string | undefined {
  if (!isRecord(label)) return "first line";
  const { key, priority, headers, contentType, faultsTo, group } = label as Label;
  if (key !== undefined && !isPartitionKey(key)) return "key";
  if (priority !== undefined && !priorities.includes(priority)) return "priority";
  if (headers !== undefined && !(isRecord(headers) && Object.values(headers).every(isText))) return "headers member";
  if (!isAbsentOrShort(contentType)) return "contentType";
  if (!isAbsentOrShort(faultsTo)) return "faultsTo";
  return isAbsentOrShort(group) ? undefined : "group";
}

function isAbsentOrShort(value: unknown): boolean {
  return value === undefined || fitsLabel(value);
}

function isText(value: unknown): value is string {
  return typeof value === "string";
}

function isRecord(value: unknown): boolean {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isEmpty(headers: Headers | undefined): boolean {
  for (const _ in headers) return false;
  return true;
}

function malformed(what: string): WirepactError {
  return new WirepactError("malformed", `The envelope ${what}.`);
}
