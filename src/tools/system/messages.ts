import { json } from "../../codec/json.ts";
import { type DeadLetter, type DeadLetterQuery, idsPerTransaction } from "../../durable/operator/dead-letters.ts";
import type { Contents } from "../../durable/operator/search.ts";
import type { StoredApp } from "./database.ts";
import type { Shown } from "./reading.ts";

export type Selection = Omit<DeadLetterQuery, "limit" | "cursor">;

export interface Some {
  readonly found: readonly Shown[];
  /** False if there may be more. */
  readonly isComplete: boolean;
}

/** An app's dead letters, newest first. One that dies meanwhile is not among them. */
export async function* deadLettersOf(member: StoredApp, selection: Selection, perPage = 1000): AsyncGenerator<Shown> {
  const { deadLetters } = member.operator;
  let cursor: string | undefined;
  do {
    const page = await deadLetters.list({ ...selection, limit: perPage, cursor });
    for (const letter of page.items) yield showDead(member, letter);
    cursor = page.cursor;
  } while (cursor !== undefined);
}

/** The newest dead letters of several apps. */
export async function newestDead(members: readonly StoredApp[], selection: Selection, limit: number): Promise<Some> {
  const found: Shown[] = [];
  for (const member of members) {
    let count = 0;
    for await (const letter of deadLettersOf(member, selection, Math.min(limit + 1, 1000))) {
      found.push(letter);
      if (++count > limit) break;
    }
  }
  found.sort((first, second) => Date.parse(second.since) - Date.parse(first.since));
  return { found: found.slice(0, limit), isComplete: found.length <= limit };
}

/** Everything that mentions a text and has not been handled: dead letters first, then what waits. `limit` is of each. */
export async function search(members: readonly StoredApp[], text: string, limit: number): Promise<Some> {
  const dead = await newestDead(members, { search: text }, limit);
  const waiting: Shown[] = [];
  let { isComplete } = dead;
  for (const { app, database, operator } of members) {
    const findings = await operator.search(text, { limit });
    isComplete &&= findings.isComplete;
    for (const { since, body, data, ...facts } of findings.items) {
      waiting.push({ app, database, ...facts, since: since.toISOString(), ...plainBody({ body, data }) });
    }
  }
  return { found: [...dead.found, ...waiting.slice(0, limit)], isComplete: isComplete && waiting.length <= limit };
}

/** Replays or discards, oldest first, and reports after each transaction. Resolves to how many were still there. */
export async function change(
  verb: "replay" | "discard",
  letters: readonly { readonly member: StoredApp; readonly id: string }[],
  onProgress: (done: number) => void = () => {},
): Promise<number> {
  let done = 0;
  for (const member of new Set(letters.map((letter) => letter.member))) {
    const ids = letters.flatMap((letter) => (letter.member === member ? letter.id : [])).sort();
    for (let start = 0; start < ids.length; start += idsPerTransaction) {
      done += await member.operator.deadLetters[verb](ids.slice(start, start + idsPerTransaction));
      onProgress(done);
    }
  }
  return done;
}

function showDead(
  { app, database }: StoredApp,
  { group, destination, deadAt, body, data, ...facts }: DeadLetter,
): Shown {
  const state = { state: "dead", lane: group ?? destination, since: deadAt.toISOString() } as const;
  return { app, database, ...facts, ...state, ...plainBody({ body, data }) };
}

export function plainBody({ body, data }: Pick<Contents, "body" | "data">): Pick<Shown, "data" | "bodyBase64"> {
  if (data !== undefined) return { data: JSON.parse(json.encode(data) as string) };
  return body.length === 0 ? {} : { bodyBase64: Buffer.from(body).toString("base64") };
}
