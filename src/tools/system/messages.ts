import { json } from "../../codec/json.ts";
import type { DeadLetter, DeadLetterQuery } from "../../durable/operator/dead-letters.ts";
import type { Contents, WaitingMessage } from "../../durable/operator/search.ts";
import { causeIdOf } from "./causes.ts";
import { breathe, type StoredApp } from "./database.ts";
import type { Receipt } from "./outcomes.ts";
import type { Shown } from "./reading.ts";

export interface Selection extends Omit<DeadLetterQuery, "limit" | "cursor"> {
  /** The id of a cause, as a census gives it. */
  readonly cause?: string | undefined;
}

/** A message whose data is not yet plain JSON, since most of those that are counted are never shown. */
export type Found = Omit<Shown, "bodyBase64"> & Pick<Contents, "body" | "data">;

export interface Some {
  readonly found: readonly Shown[];
  /** False if there may be more. */
  readonly isComplete: boolean;
}

/** An app's dead letters, newest first. One that dies meanwhile is not among them. */
export async function* deadLettersOf(member: StoredApp, selection: Selection, perPage = 1000): AsyncGenerator<Found> {
  const { cause, ...query } = selection;
  let cursor: string | undefined;
  do {
    const page = await member.operator.deadLetters.list({ ...query, limit: cause ? 1000 : perPage, cursor });
    for (const letter of page.items) {
      const found = foundDead(member, letter);
      if (cause === undefined || causeIdOf(found) === cause.toLowerCase()) yield found;
    }
    cursor = page.cursor;
    await breathe();
  } while (cursor !== undefined);
}

/** The newest dead letters of several apps. */
export async function newestDead(members: readonly StoredApp[], selection: Selection, limit: number): Promise<Some> {
  const found: Shown[] = [];
  for (const member of members) {
    let count = 0;
    for await (const letter of deadLettersOf(member, selection, Math.min(limit + 1, 1000))) {
      found.push(shown(letter));
      if (++count > limit) break;
    }
  }
  return { found: found.sort(newestFirst).slice(0, limit), isComplete: found.length <= limit };
}

export function newestFirst(one: Pick<Shown, "since">, other: Pick<Shown, "since">): number {
  return Date.parse(other.since) - Date.parse(one.since);
}

/** Everything that mentions a text and has not been handled: dead letters first, then what waits. `limit` is of each. */
export async function search(members: readonly StoredApp[], text: string, limit: number): Promise<Some> {
  const dead = await newestDead(members, { search: text }, limit);
  const waiting: Shown[] = [];
  let { isComplete } = dead;
  for (const member of members) {
    const findings = await member.operator.search(text, { limit });
    isComplete &&= findings.isComplete;
    waiting.push(...findings.items.map((message) => shown(foundWaiting(member, message))));
  }
  return { found: [...dead.found, ...waiting.slice(0, limit)], isComplete: isComplete && waiting.length <= limit };
}

/** The dedup rows of a message id, which outlast its handling. */
export async function receiptsOf({ app, database, operator }: StoredApp, messageId: string): Promise<Receipt[]> {
  return (await operator.inspect(messageId))
    .filter(({ stage }) => stage === "ingress")
    .map(({ origin, event, since }) => ({ app, database, origin, event, at: since.toISOString() }));
}

/** Whether a receipt is all that is left of its message. */
export function isPast({ app, event }: Receipt, present: readonly Pick<Shown, "app" | "event">[]): boolean {
  return !present.some((message) => message.app === app && message.event === event);
}

function foundDead({ app, database }: StoredApp, { group, destination, deadAt, ...facts }: DeadLetter): Found {
  return { app, database, ...facts, state: "dead", lane: group ?? destination, since: deadAt.toISOString() };
}

export function foundWaiting({ app, database }: StoredApp, { since, ...facts }: WaitingMessage): Found {
  return { app, database, ...facts, since: since.toISOString() };
}

export function shown({ body, data, ...facts }: Found): Shown {
  return { ...facts, ...plainBody({ body, data }) };
}

export function plainBody({ body, data }: Pick<Contents, "body" | "data">): Pick<Shown, "data" | "bodyBase64"> {
  if (data !== undefined) return { data: JSON.parse(json.encode(data) as string) };
  return body.length === 0 ? {} : { bodyBase64: Buffer.from(body).toString("base64") };
}
