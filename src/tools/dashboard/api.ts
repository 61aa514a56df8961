import { isWirepactError, messageOf, quote, WirepactError } from "../../contract/errors.ts";
import type { StoredApp } from "../system/database.ts";
import { change, newestDead, type Some, search } from "../system/messages.ts";
import { payloadOf } from "../system/reading.ts";
import { figure } from "../system/words.ts";
import type { Listed, Listing, ReplayRequest } from "./page/protocol.ts";
import type { Watch } from "./watch.ts";

const listLimit = 100;
const maxPayloadLength = 50_000;
const maxReplayed = 1000;

/** Dead letters, and with a text the waiting messages that mention it. A database that fails hides only its own. */
export async function listMessages(watches: readonly Watch[], query: URLSearchParams): Promise<Listing> {
  const text = query.get("text")?.trim() || undefined;
  const only = query.get("app") || undefined;
  const failures = watches.flatMap(({ failure }) => failure ?? []);
  const messages: Listed[] = [];
  let isComplete = true;
  const chosen = watches
    .flatMap(({ failure, members }) => (failure === undefined ? members : []))
    .filter(([key]) => key === (only ?? key));
  for (const [appKey, member] of chosen) {
    try {
      const some = await find(member, text);
      isComplete &&= some.isComplete;
      for (const message of some.found) {
        const { data: _data, bodyBase64: _body, ...facts } = message;
        messages.push({ ...facts, appKey, payload: shortened(payloadOf(message)) });
      }
    } catch (error) {
      if (isWirepactError(error) && error.code === "invalid_argument") throw error;
      failures.push(`${member.database}: ${messageOf(error)}`);
    }
  }
  const dead = messages.filter(({ id }) => id !== undefined).sort((a, b) => b.since.localeCompare(a.since));
  const waiting = messages.filter(({ id }) => id === undefined);
  return {
    messages: [...dead.slice(0, listLimit), ...waiting.slice(0, listLimit)],
    isComplete: isComplete && dead.length <= listLimit && waiting.length <= listLimit,
    failures,
  };
}

/** The page has one box, so a text that no message mentions is looked for in the reasons. */
async function find(member: StoredApp, text: string | undefined): Promise<Some> {
  if (text === undefined) return newestDead([member], {}, listLimit);
  const mentions = await search([member], text, listLimit);
  if (mentions.found.length > 0 || !/\p{L}/u.test(text)) return mentions;
  const { found, isComplete } = await newestDead([member], { reason: text }, listLimit);
  return { found: found.map((letter) => ({ ...letter, matchedIn: "reason" })), isComplete };
}

function shortened(payload: string): string {
  if (payload.length <= maxPayloadLength) return payload;
  const more = figure(payload.length - maxPayloadLength);
  return `${payload.slice(0, maxPayloadLength)}\n… and ${more} more characters. wirepact inspect --json has them all.`;
}

export async function replay(watches: readonly Watch[], body: Buffer): Promise<{ replayed: number }> {
  const members = new Map(watches.flatMap((watch) => watch.members));
  const letters = lettersIn(body).map(({ appKey, id }) => {
    const member = members.get(appKey);
    if (member === undefined) throw new WirepactError("not_found", `There is no app ${quote(appKey)}.`);
    return { member, id };
  });
  return { replayed: await change("replay", letters) };
}

function lettersIn(body: Buffer): ReplayRequest["letters"] {
  try {
    const { letters }: ReplayRequest = JSON.parse(body.toString());
    const areFit = letters.every(({ appKey, id }) => typeof appKey === "string" && typeof id === "string");
    if (areFit && letters.length <= maxReplayed) return letters;
  } catch {
    // Whatever is wrong with it, the answer is the same.
  }
  throw new WirepactError(
    "invalid_argument",
    `The body must be JSON: { letters: [{ appKey, id }] }, up to ${maxReplayed}.`,
  );
}
