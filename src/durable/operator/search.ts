import type { Body, Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { isBytes } from "../../contract/kinds.ts";
import { type Headers, headerNames } from "../../transports/port/message.ts";
import { salvage } from "../outbox/envelope.ts";
import { allStages, type Fragments, type Sighting, type Stage } from "../ports/reports.ts";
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
  placeIn(message: Contents & Labels): string | undefined;
}

/** What a store knows of a message beside its envelope. */
type Labels = Partial<
  Record<"id" | "event" | "lane" | "group" | "destination" | "reason" | "cause", string | undefined>
>;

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

/** People write an id as "#22", and programs seldom store it so. */
export function withoutHash(text: string): string {
  return text.trim().replace(/^#(?=[\p{L}\p{N}])/u, "");
}

export function termOf(given: unknown, codecs: readonly Codec[]): Term {
  const text = typeof given === "string" ? withoutHash(given) : "";
  if (text === "" || text.length > maxTextLength) {
    throw new WirepactError("invalid_argument", `The text to search for must have 1 to ${maxTextLength} characters.`);
  }
  const spellings = [text, text.toLowerCase(), text.toUpperCase()];
  const written = new Set(spellings.flatMap((spelling) => [spelling, JSON.stringify(spelling).slice(1, -1)]));
  // A store may know the lower case of ASCII alone.
  const capitalised = text.toLowerCase().replace(/^\P{ASCII}/u, (first) => first.toUpperCase());
  // A binary codec does not write a number as its digits.
  const isNumber = Number.isFinite(Number(text)) && String(Number(text)) === text;
  const encoded = isNumber ? codecs.map((codec) => codec.encode(Number(text))) : [];
  const fragments = [...new Set([...written, capitalised, ...encoded])].map((fragment) => Buffer.from(fragment));

  // A short code in capitals is not the word that it spells: NO is Norway, and is not in "no tax rate for SE".
  const isCode = /^\p{Lu}{1,3}$/u.test(text);
  const words = wordsOf(isCode ? [text] : spellings, "u");
  const prose = isCode ? words : wordsOf([text], "iu");
  const isWhole = (value: string | undefined): boolean => value !== undefined && spellings.includes(value);
  const hasWords = (value: string): boolean => isWhole(value) || (!isMachineMade(value) && words.test(value));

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
    placeIn({ id, messageId, key, correlationId, headers, body, data, ...labels }): string | undefined {
      if (isWhole(id)) return "id";
      const [header] =
        Object.entries(headers).find(([name, value]) => (machineHeaders.includes(name) ? isWhole : hasWords)(value)) ??
        [];
      return (
        pathIn(messageId, "messageId") ??
        pathIn(key, "key") ??
        pathIn(correlationId, "correlationId") ??
        (data === undefined ? pathIn(Buffer.from(body).toString(), "body") : pathIn(data, "data")) ??
        (header === undefined ? undefined : `headers.${header}`) ??
        (["reason", "cause"] as const).find((name) => prose.test(labels[name] ?? "")) ??
        (["event", "lane", "group", "destination"] as const).find(
          (name) => labels[name]?.toLowerCase() === text.toLowerCase(),
        )
      );
    },
  };
}

/** Matches any of the texts, unless it begins or ends in the middle of a word. */
function wordsOf(texts: readonly string[], flags: string): RegExp {
  const any = texts.map((text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|");
  const edge = "(?!(?<=[\\p{L}\\p{N}])[\\p{L}\\p{N}])";
  return new RegExp(`${edge}(?:${any})${edge}`, flags);
}

/** A UUID or an ISO time, whose parts mean nothing by themselves. */
function isMachineMade(value: string): boolean {
  return /^(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+))$/i.test(value);
}

/** A stage's messages that have a term, oldest first. Each page is one scan's, and may be empty. */
export async function* pagesOfWaiting(
  reports: Reports,
  stage: Stage,
  term: Term,
  codecs: readonly Codec[],
): AsyncGenerator<WaitingMessage[]> {
  for (let after = 0; ; ) {
    const rows = await reports.scan(stage, term.fragments, after, rowsPerScan);
    if (rows.length === 0) return;
    const page: WaitingMessage[] = [];
    for (const { seq, envelope, ...sighting } of rows) {
      const message = { ...sighting, ...contentsOf(sighting.messageId, envelope, codecs) };
      const place = term.placeIn(message);
      const matchedIn = place === "lane" ? (stage === "inbox" ? "group" : "destination") : place;
      if (matchedIn !== undefined) page.push({ ...message, matchedIn });
      after = seq;
    }
    yield page;
  }
}

export async function findWaiting(
  reports: Reports,
  term: Term,
  codecs: readonly Codec[],
  limit: number,
  isWanted: (message: WaitingMessage) => boolean = () => true,
): Promise<Findings> {
  const items: WaitingMessage[] = [];
  let isComplete = true;
  let bytes = 0;
  for (const stage of allStages.toReversed()) {
    let scans = 0;
    for await (const page of pagesOfWaiting(reports, stage, term, codecs)) {
      for (const message of page.filter(isWanted)) {
        if (items.length === limit || bytes > maxFoundBytes) return { items, isComplete: false };
        items.push(message);
        bytes += message.body.length;
      }
      if (++scans < scansPerStage) continue;
      isComplete = false;
      break;
    }
  }
  return { items, isComplete };
}
