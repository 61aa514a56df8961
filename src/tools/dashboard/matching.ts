import { findWaiting, pagesOfWaiting, type Term, termOf } from "../../durable/operator/search.ts";
import { isCopies } from "../../durable/ports/copies.ts";
import { breathe, codecs, type StoredApp } from "../system/database.ts";
import { deadLettersOf, type Found, foundWaiting } from "../system/messages.ts";
import { awaitsRetry } from "../system/outcomes.ts";
import type { Shown } from "../system/reading.ts";
import type { Query } from "./page/protocol.ts";

// What a query matches. The list and "all that match" both ask here, so they cannot disagree.

export async function* deadMatching(member: StoredApp, { text, group, cause, state }: Query): AsyncGenerator<Found> {
  if (state !== "" && state !== "dead") return;
  yield* deadLettersOf(member, { search: text || undefined, group: group || undefined, cause: cause || undefined });
}

/** The first that wait. With neither a text nor a group, a query is for dead letters alone. */
export async function waitingMatching(
  member: StoredApp,
  query: Query,
  limit: number,
): Promise<{ readonly found: readonly Found[]; readonly isComplete: boolean }> {
  const term = waitingTerm(query);
  if (term === undefined) return { found: [], isComplete: true };
  const { items, isComplete } = await member.withStore(({ reports }) =>
    findWaiting(reports, term, codecs, limit, (message) => isWanted(message, query)),
  );
  return { found: items.map((message) => foundWaiting(member, message)), isComplete };
}

/** All that wait for a retry. */
export async function eachRetry(member: StoredApp, query: Query, take: (message: Found) => void): Promise<void> {
  const term = waitingTerm(query);
  if (term === undefined) return;
  await member.withStore(async ({ reports }) => {
    for await (const page of pagesOfWaiting(reports, "inbox", term, codecs)) {
      for (const message of page) {
        if (awaitsRetry(message) && isWanted(message, query)) take(foundWaiting(member, message));
      }
      await breathe();
    }
  });
}

function waitingTerm({ text, group, cause, state }: Query): Term | undefined {
  if (cause !== "" || state === "dead") return undefined;
  if (text !== "") return termOf(text, codecs);
  return group === "" ? undefined : { fragments: [Buffer.from(isCopies(group) ? "" : group)], placeIn: () => "group" };
}

function isWanted({ stage, lane, state }: Pick<Shown, "stage" | "lane" | "state">, query: Query): boolean {
  const isOfGroup = stage === "inbox" && (lane === query.group || (isCopies(lane) && isCopies(query.group)));
  return (query.group === "" || isOfGroup) && (query.state === "" || query.state === state);
}
