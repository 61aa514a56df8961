import type { Body, Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { isBytes } from "../../contract/kinds.ts";
import { type Headers, headerNames } from "../../transports/port/message.ts";
import { salvage } from "../outbox/envelope.ts";
import type { Fragments, Sighting, Stage } from "../ports/reports.ts";
import type { Reports } from "../ports/store.ts";

/*
 * A search has two steps. The store picks rows by their bytes, which is quick and too generous: "42" is in 1420, and
 * in most trace ids. Each of those is then opened here, and kept only if the text is a whole id or whole words.
 */

/** An envelope, opened for a person to read. */
export interface Contents {
  readonly messageId: string;
  readonly key: string | undefined;
  readonly correlationId: string;
  readonly headers: Headers;
  readonly contentType: string;
  readonly body: Uint8Array;
  /** The decoded body, unparsed; `undefined` if it does not decode. */
  readonly data: unknown;
}

export interface WaitingMessage extends Sighting, Contents {
  readonly stage: Stage;
  /** Where the text was found, such as `key` or `data.order.id`. */
  readonly matchedIn: string;
}

export interface Findings {
  /** The inbox's first, then each earlier stage's, and oldest first within a stage. */
  readonly items: readonly WaitingMessage[];
  /** False if there may be more: the limit was reached, or the text is a part of too many messages. */
  readonly isComplete: boolean;
}

export interface Term {
  readonly fragments: Fragments;
  /** Where a message has the text, if it does. */
  placeIn(message: Contents & { readonly id?: string }): string | undefined;
}

const maxTextLength = 1000;
const rowsPerScan = 1000;
const scansPerStage = 50;
const maxFoundBytes = 64 * 1024 * 1024;
/** Only the whole value of these can match, since random ids are full of short words. */
const machineHeaders: readonly string[] = [headerNames.causationId, headerNames.traceparent, headerNames.fault];

export function contentsOf(messageId: string, envelope: Uint8Array, codecs: readonly Codec[]): Contents {
  const { label, body } = salvage(envelope);
  const { key, headers = {}, contentType = json.contentType } = label;
  const correlationId = headers[headerNames.correlationId] ?? messageId;
  return {
    messageId,
    key,
    correlationId,
    headers,
    contentType,
    body,
    data: decodeOrNothing(contentType, body, codecs),
  };
}

export function decodeOrNothing(contentType: string, body: Body, codecs: readonly Codec[]): unknown {
  try {
    return codecs.find((codec) => codec.contentType === contentType)?.decode(body);
  } catch {
    return undefined;
  }
}

export function termOf(given: unknown, codecs: readonly Codec[]): Term {
  const text = typeof given === "string" ? given.trim() : "";
  if (text === "" || text.length > maxTextLength) {
    throw new WirepactError("invalid_argument", `The text to search for must have 1 to ${maxTextLength} characters.`);
  }
  const spellings = [text, text.toLowerCase(), text.toUpperCase()];
  const written = new Set(spellings.flatMap((spelling) => [spelling, JSON.stringify(spelling).slice(1, -1)]));
  // A binary codec does not write a number as its digits.
  const isNumber = Number.isFinite(Number(text)) && String(Number(text)) === text;
  const encoded = isNumber ? codecs.map((codec) => codec.encode(Number(text))) : [];
  const fragments = [...new Set([...written, ...encoded])].map((fragment) => Buffer.from(fragment));

  const pattern = spellings.map((spelling) => spelling.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|");
  const words = new RegExp(`(?<![\\p{L}\\p{N}])(?:${pattern})(?![\\p{L}\\p{N}])`, "u");
  const isWhole = (value: string | undefined): boolean => value !== undefined && spellings.includes(value);
  const hasWords = (value: string): boolean => (isMachineMade(value) ? isWhole(value) : words.test(value));

  function pathIn(value: unknown, path: string): string | undefined {
    if (typeof value === "string") return hasWords(value) ? path : undefined;
    if (typeof value === "number" || typeof value === "bigint") return String(value) === text ? path : undefined;
    if (typeof value !== "object" || value === null || isBytes(value)) return undefined;
    for (const [name, member] of Object.entries(value)) {
      const inner = Array.isArray(value) ? `${path}[${name}]` : `${path}.${name}`;
      const found = !Array.isArray(value) && isWhole(name) ? inner : pathIn(member, inner);
      if (found !== undefined) return found;
    }
    return undefined;
  }

  return {
    fragments,
    placeIn({ id, messageId, key, correlationId, headers, body, data }): string | undefined {
      if (isWhole(id)) return "id";
      const [header] =
        Object.entries(headers).find(([name, value]) => (machineHeaders.includes(name) ? isWhole : hasWords)(value)) ??
        [];
      return (
        pathIn(messageId, "messageId") ??
        pathIn(key, "key") ??
        pathIn(correlationId, "correlationId") ??
        (data === undefined ? pathIn(Buffer.from(body).toString(), "body") : pathIn(data, "data")) ??
        (header === undefined ? undefined : `headers.${header}`)
      );
    },
  };
}

/** A UUID or an ISO time, whose parts mean nothing by themselves. */
function isMachineMade(value: string): boolean {
  return /^(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+))$/i.test(value);
}

export async function findWaiting(
  reports: Reports,
  term: Term,
  codecs: readonly Codec[],
  limit: number,
): Promise<Findings> {
  const items: WaitingMessage[] = [];
  let isComplete = true;
  let bytes = 0;
  for (const stage of ["inbox", "delivery", "unrouted", "outbox"] as const) {
    for (let scans = 0, after: number | undefined = 0; after !== undefined; scans++) {
      if (scans === scansPerStage) {
        isComplete = false;
        break;
      }
      const rows = await reports.scan(stage, term.fragments, after, rowsPerScan);
      for (const { seq: _, envelope, ...sighting } of rows) {
        const contents = contentsOf(sighting.messageId, envelope, codecs);
        const matchedIn = term.placeIn(contents);
        if (matchedIn === undefined) continue;
        if (items.length === limit || bytes > maxFoundBytes) return { items, isComplete: false };
        items.push({ ...sighting, ...contents, matchedIn });
        bytes += envelope.length;
      }
      after = rows.at(-1)?.seq;
    }
  }
  return { items, isComplete };
}
