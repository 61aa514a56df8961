import { WirepactError } from "../../contract/errors.ts";
import { isDate } from "../../contract/kinds.ts";
import { canonicalName } from "../../contract/names.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import type { DeadLetterFacts, DeadLetterFilter } from "../ports/reports.ts";
import { type Contents, contentsOf, termOf } from "./search.ts";
import { argument, maxPage, type Subject, seqOf } from "./subject.ts";

export interface DeadLetter extends DeadLetterFacts, Contents {
  /** With `search`: where the text was found, such as `key` or `data.order.id`. */
  readonly matchedIn?: string;
}

export interface DeadLetterQuery extends DeadLetterFilter {
  /** An id, a name, or whole words of the key, a header, the data or the error, as for the operator's `search`. */
  readonly search?: string | undefined;
  /** Default: 100. At most 1,000. */
  readonly limit?: number | undefined;
  /** From the page before. */
  readonly cursor?: string | undefined;
}

const knownQuery: KnownOptions<DeadLetterQuery> = {
  id: true,
  messageId: true,
  event: true,
  group: true,
  destination: true,
  key: true,
  correlationId: true,
  contains: true,
  reason: true,
  since: true,
  until: true,
  search: true,
  limit: true,
  cursor: true,
};

export interface DeadLetterPage {
  readonly items: readonly DeadLetter[];
  /** `undefined` on the last page. */
  readonly cursor: string | undefined;
}

export const idsPerTransaction = 500;

export async function change(
  subject: () => Subject,
  verb: "replay" | "discard",
  ids: readonly string[],
): Promise<number> {
  if (!Array.isArray(ids) || ids.some((id) => typeof id !== "string")) {
    throw new WirepactError("invalid_argument", `${verb}() takes an array of the ids that list() gives.`);
  }
  // Ids rise with time, so sorting them keeps the order of death across transactions too.
  const sorted = ids.toSorted();
  let count = 0;
  for (let start = 0; start < sorted.length; start += idsPerTransaction) {
    count += await subject().pipeline.store.deadLetters[verb](sorted.slice(start, start + idsPerTransaction));
  }
  return count;
}

export async function list({ pipeline, codecs }: Subject, query: DeadLetterQuery): Promise<DeadLetterPage> {
  checkOptions("deadLetters.list()", query, knownQuery, argument.code);
  const { limit = 100, cursor, search, ...filter } = query;
  wholeNumber("limit", limit, { ...argument, max: maxPage });
  checkFilter(filter);
  if (filter.destination !== undefined) filter.destination = canonicalName("app", filter.destination);
  const start = seqOf(cursor);
  const term = search === undefined ? undefined : termOf(search, codecs);

  /** The next few that match. It is empty only when there are no more. */
  async function below(before: number | undefined, most: number): Promise<{ seq: number; letter: DeadLetter }[]> {
    const found = [];
    for (let next = before; found.length === 0; ) {
      const rows = await pipeline.store.deadLetters.list(
        { ...filter, fragments: term?.fragments },
        next,
        term ? maxPage : most,
      );
      if (rows.length === 0) break;
      for (const { seq, envelope, ...facts } of rows) {
        const letter = { ...contentsOf(facts.messageId, envelope, codecs), ...facts };
        const matchedIn = term?.placeIn(letter);
        if (term === undefined) found.push({ seq, letter });
        else if (matchedIn !== undefined) found.push({ seq, letter: { ...letter, matchedIn } });
        next = seq;
      }
    }
    return found.slice(0, most);
  }

  const found = await below(start, limit);
  const last = found.at(-1)?.seq;
  const hasMore = last !== undefined && (await below(last, 1)).length > 0;
  return { items: found.map(({ letter }) => letter), cursor: hasMore ? String(last) : undefined };
}

/** A filter that was silently ignored would match everything, and the next call may be `discard`. */
export function checkFilter(filter: DeadLetterFilter): void {
  for (const [name, value] of Object.entries(filter)) {
    const isTime = name === "since" || name === "until";
    const isFit = isTime ? isDate(value) && !Number.isNaN(value.getTime()) : typeof value === "string";
    if (value !== undefined && !isFit) {
      throw new WirepactError(
        "invalid_argument",
        `The filter ${name} must be ${isTime ? "a valid Date" : "a string"}.`,
      );
    }
  }
}
