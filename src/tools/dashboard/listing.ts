import { Census } from "../system/causes.ts";
import { type Found, isPast, newestFirst, receiptsOf, shown } from "../system/messages.ts";
import { receiptSentence } from "../system/outcomes.ts";
import { payloadOf } from "../system/reading.ts";
import { figure } from "../system/words.ts";
import type { Apps } from "./apps.ts";
import type { Changes } from "./changes.ts";
import { deadMatching, waitingMatching } from "./matching.ts";
import type { Listed, Listing, Query } from "./page/protocol.ts";
import { listRuns } from "./runs.ts";

const listLimit = 100;
const maxCauses = 50;
const maxPayloadLength = 50_000;

/** What matches a query. It counts every dead letter that does, unless the signal says that nobody waits for it. */
export async function listMessages(apps: Apps, changes: Changes, query: Query, signal: AbortSignal): Promise<Listing> {
  const census = new Census();
  const [dead, waiting, past]: [Listed[], Listed[], string[]] = [[], [], []];
  const isSearch = query.text !== "" && query.cause + query.group + query.state === "";
  let hasMoreWaiting = false;
  const failures = await apps.visitEach(query.app, async (member, appKey) => {
    const end = dead.length + listLimit;
    for await (const letter of deadMatching(member, query)) {
      signal.throwIfAborted();
      census.add(letter);
      if (dead.length < end) dead.push(listed(letter, appKey));
    }
    const { found, isComplete } = await waitingMatching(member, query, listLimit);
    // A group's list has no text to have been found.
    const unmatched = query.text === "" ? { matchedIn: undefined } : {};
    waiting.push(...found.map((message) => ({ ...listed(message, appKey), ...unmatched })));
    hasMoreWaiting ||= !isComplete;
    const receipts = isSearch ? await receiptsOf(member, query.text) : [];
    past.push(...receipts.filter((receipt) => isPast(receipt, [...dead, ...waiting])).map(receiptSentence));
  });
  return {
    dead: dead.sort(newestFirst).slice(0, listLimit),
    deadCount: census.count,
    causes: census.causes().slice(0, maxCauses),
    waiting: waiting.slice(0, listLimit),
    hasMoreWaiting: hasMoreWaiting || waiting.length > listLimit,
    past: isSearch ? [...changes.pastOf(query), ...past] : [],
    runs: isSearch ? (await listRuns(apps, { app: query.app, id: query.text, workflow: "", state: "" })).runs : [],
    failures,
  };
}

function listed(found: Found, appKey: string): Listed {
  const message = shown(found);
  const { data: _data, bodyBase64: _body, headers, ...facts } = message;
  return { ...facts, appKey, headers: Object.entries(headers), payload: shortened(payloadOf(message)) };
}

function shortened(payload: string): string {
  if (payload.length <= maxPayloadLength) return payload;
  const more = figure(payload.length - maxPayloadLength);
  return `${payload.slice(0, maxPayloadLength)}\n… and ${more} more characters. wirepact inspect --json has them all.`;
}
