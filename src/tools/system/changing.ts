import { idsPerTransaction } from "../../durable/operator/dead-letters.ts";
import { makeDue } from "../../durable/operator/steering.ts";
import type { Whereabouts } from "../../durable/ports/reports.ts";
import { failedRunOf } from "../../durable/runs/messages.ts";
import { breathe, type StoredApp } from "./database.ts";
import type { Fate, Fates, Verb } from "./outcomes.ts";
import type { Shown } from "./reading.ts";

/*
 * All are chosen before any is changed, and a change takes their ids. So it never meets a letter that died after the
 * choice, even one that it has itself replayed.
 */

/** The little that is kept of each message that is to be changed. */
export interface Chosen extends Pick<Shown, "id" | "messageId" | "origin" | "event" | "stage" | "lane" | "since"> {
  /** The run whose failure it stands for. */
  readonly runId: string | undefined;
}

/** Each of these reads a whole stage, so they take many ids at once. */
const idsPerPass = 20_000;

export function chosenOf(message: Omit<Chosen, "runId"> & Pick<Shown, "reason">): Chosen {
  const { id, messageId, origin, event, stage, lane, since, reason = "" } = message;
  return { id, messageId, origin, event, stage, lane, since, runId: failedRunOf(reason)?.id };
}

/** Changes an app's messages, oldest first. After each batch it reports how many it took, and how many of them changed. */
export async function change(
  verb: Verb,
  member: StoredApp,
  chosen: readonly Chosen[],
  onBatch: (taken: number, changed: number) => void,
): Promise<void> {
  // The store's clock comes first, since an id has the clock of whichever process made it.
  const age = ({ since, id }: Chosen): string => since + id;
  const sorted = chosen.toSorted((one, other) => (age(one) < age(other) ? -1 : age(one) > age(other) ? 1 : 0));
  if (verb === "retry") return retry(member, sorted, onBatch);
  for (const batch of batchesOf(sorted, idsPerTransaction)) {
    onBatch(batch.length, await member.operator.deadLetters[verb](batch.flatMap(({ id }) => id ?? [])));
    await breathe();
  }
}

function retry(member: StoredApp, chosen: readonly Chosen[], onBatch: Parameters<typeof change>[3]): Promise<void> {
  return member.withStore(async (store) => {
    for (const alike of groupedBy(chosen, ({ lane, event }) => `${event} ${lane}`).values()) {
      const [{ lane: group, event }] = alike;
      for (const batch of batchesOf(alike, idsPerPass)) {
        onBatch(batch.length, await makeDue(store, { group, event, messageIds: batch.map((each) => each.messageId) }));
      }
    }
  });
}

/** Looks for messages that were queued again, by their ids. A group's message leaves only by being handled, or by dying. */
export async function fatesOf(member: StoredApp, chosen: readonly Chosen[]): Promise<Map<Chosen, Fate>> {
  const fates = new Map<Chosen, Fate>();
  for (const batch of batchesOf(chosen, idsPerPass)) {
    const found = await member.withStore(({ reports }) => reports.locate(batch.map(({ messageId }) => messageId)));
    const { groups } = await member.withStore(({ reports }) => reports.status(1));
    const isInGroup = ({ stage, lane }: Chosen): boolean =>
      stage === "inbox" && groups.some(({ group }) => group === lane);
    const byId = groupedBy(found, ({ messageId }) => messageId);
    for (const each of batch) {
      const places = (byId.get(each.messageId) ?? []).filter((place) => isPlaceOf(each, place));
      const place = places.find(({ state }) => state !== "dead") ?? places[0];
      const fate: Fate | undefined = place && {
        state: place.state === "dead" ? "dead" : "waiting",
        reason: place.reason,
      };
      fates.set(each, fate ?? (isInGroup(each) ? await fateOfTaken(member, each) : { state: "left" }));
    }
    await breathe();
  }
  return fates;
}

/** Another group has its own copy of the message. A destination's events may be set aside as "destination:event". */
function isPlaceOf({ origin, event, stage, lane }: Chosen, place: Whereabouts): boolean {
  if (place.origin !== origin || place.event !== event) return false;
  if (lane === undefined || place.lane === undefined) return true;
  return place.lane === lane || (stage === "delivery" && place.lane.startsWith(`${lane}:`));
}

/** A workflow takes its start at once, and only the run tells how that ends. */
async function fateOfTaken({ operator }: StoredApp, { lane, runId }: Chosen): Promise<Fate> {
  const [run] = runId === undefined ? [] : (await operator.runs.list({ workflow: lane, id: runId })).items;
  if (run?.state === "failed") return { state: "dead", reason: run.error?.message };
  if (run?.state === "running" || run?.state === "waiting") return { state: "waiting", reason: "Its run goes on." };
  return { state: "handled" };
}

export function tallyOf(fates: Iterable<Fate>): Fates {
  const tally = { waiting: 0, dead: 0, handled: 0, left: 0 };
  for (const { state } of fates) tally[state]++;
  return tally;
}

function* batchesOf<Item>(items: readonly Item[], size: number): Iterable<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

function groupedBy<Item>(items: readonly Item[], nameOf: (item: Item) => string): Map<string, [Item, ...Item[]]> {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    const group = groups.get(nameOf(item));
    if (group === undefined) groups.set(nameOf(item), [item]);
    else group.push(item);
  }
  return groups;
}
