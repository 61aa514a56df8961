import { exceeds } from "../codec/size.ts";
import { isAppName } from "../contract/names.ts";
import { isEventName, type Owed, type Subscription } from "../durable/ports/remote.ts";
import { maxRecordBytes, type StoredRecord } from "./registry.ts";

/** What an app tells the cluster about itself. The registry keeps it as JSON. */
export interface AppRecord {
  readonly app: string;
  readonly store: string;
  readonly subscriptions: readonly Subscription[];
}

const storeId = /^[!-~]{1,80}$/;
/** Leaves room to outbid any revision without losing precision. */
const maxRevision = 2 ** 52;

/** Anyone with access to the registry can write a record. This gives one that is sound, or says what is wrong. */
export function parseRecord({ app, text }: StoredRecord): AppRecord | string {
  if (exceeds(text, maxRecordBytes)) return `it is longer than ${maxRecordBytes} bytes`;
  let record: Partial<AppRecord> | null;
  try {
    record = JSON.parse(text);
  } catch {
    return "it is not JSON";
  }
  if (!isAppName(app) || record?.app !== app) return "its app is not the canonical name under which it is kept";
  const { store } = record;
  if (typeof store !== "string" || !storeId.test(store)) return "it has no usable store id";
  const subscriptions = subscriptionsOf(record.subscriptions);
  if (subscriptions === undefined) return "its subscriptions are not a list of { event, isActive, revision }";
  return { app, store, subscriptions };
}

export function subscriptionsOf(list: unknown): Subscription[] | undefined {
  return Array.isArray(list) && list.every(isSubscription) ? merge(list) : undefined;
}

export function owedBy(destination: string, subscriptions: readonly Subscription[]): Owed[] {
  return subscriptions.map((subscription) => ({ ...subscription, destination }));
}

/**
 * The entries that contradict an app's own, and that its own do not outrank. One so high that no clock wrote it is left
 * out, since the store's later revisions would all follow it past the limit.
 */
export function rivalsOf(own: readonly Subscription[], said: readonly Subscription[]): Subscription[] {
  const byEvent = new Map(own.map((entry) => [entry.event, entry]));
  return said.filter(({ event, isActive, revision }) => {
    const entry = byEvent.get(event);
    return entry?.isActive === !isActive && revision >= entry.revision && revision < maxRevision / 2;
  });
}

/** Keeps the highest revision of each event, and the later entry of two that tie. Equal sets give equal JSON. */
export function merge(subscriptions: readonly Subscription[]): Subscription[] {
  const latest = new Map<string, Subscription>();
  for (const { event, isActive, revision, copiesSince } of subscriptions) {
    const entry = { event, isActive, revision, ...(copiesSince !== undefined && { copiesSince }) };
    if (revision >= (latest.get(event)?.revision ?? 0)) latest.set(event, entry);
  }
  return [...latest.values()].sort((one, other) => (one.event < other.event ? -1 : 1));
}

/** The next revision of each active entry. It shows a publisher which retired the app that the app has run since. */
export function renewed(subscriptions: readonly Subscription[]): Subscription[] {
  return subscriptions.map((entry) =>
    entry.isActive && entry.revision < maxRevision ? { ...entry, revision: entry.revision + 1 } : entry,
  );
}

/** Entries that outbid those of a replaced store: tombstones, except for the events that the new store wants. */
export function supersede(replaced: readonly Subscription[], own: readonly Subscription[]): Subscription[] {
  const wanted = new Set(own.filter(({ isActive }) => isActive).map(({ event }) => event));
  return replaced.map(({ event, revision }) => ({ event, isActive: wanted.has(event), revision: revision + 1 }));
}

function isSubscription(entry: Partial<Subscription> | null): boolean {
  const { event, isActive, revision = -1, copiesSince = 0 } = entry ?? {};
  const hasRevision = [revision, copiesSince].every(
    (each) => Number.isInteger(each) && each >= 0 && each <= maxRevision,
  );
  return hasRevision && typeof event === "string" && isEventName(event) && typeof isActive === "boolean";
}
