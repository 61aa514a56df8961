import type { Outgoing, Row, StoredMessage } from "../ports/rows.ts";
import { queues } from "./states.ts";

/*
 * A row for each message costs a database several times what the rest of a message's journey does. So both stores keep
 * a run of messages that differ only in id, key and envelope as one row, a bundle, whose numbers are consecutive. The
 * pipeline never sees this.
 *
 * A bundle of deliveries is cut when its messages must part ways.
 *
 * A run of plain messages enters the inbox as a bundle, and one that is claimed and handled whole never becomes rows. On
 * PostgreSQL it may be handled in parts.
 * Anything else that happens to it opens it into the rows that it stands for, under the same numbers.
 * - A group's bundles are all of one lane, and the unclaimed ones are newer than every row of the group. They are
 *   claimed or opened oldest first.
 * - A claimed bundle holds only key heads. The rest have left it as blocked rows.
 */

export type Bundled = StoredMessage & Partial<Outgoing>;
export type Run<Message> = readonly [Message, ...Message[]];

/**
 * One message of a bundle. As an object literal, V8 would learn that these outlive a batch's round trip and make them in
 * its old generation, where each would keep its bundle's bytes until a full collection.
 */
export class BundledRow implements Row {
  readonly seq: number;
  readonly id: string;
  readonly key: string | undefined;
  readonly envelope: Uint8Array;
  readonly origin: string;
  readonly event: string;
  readonly priority: number;
  readonly group: string | undefined;
  readonly ttlMs: number | undefined;
  readonly attempts: number;

  constructor(
    bundle: Omit<Row, "id" | "key" | "envelope">,
    index: number,
    id: string,
    key: string | undefined,
    envelope: Uint8Array,
  ) {
    this.seq = bundle.seq + index;
    this.id = id;
    this.key = key;
    this.envelope = envelope;
    this.origin = bundle.origin;
    this.event = bundle.event;
    this.priority = bundle.priority;
    this.group = bundle.group;
    this.ttlMs = bundle.ttlMs;
    this.attempts = bundle.attempts;
  }
}

/** A bundle is full at this many messages, or with the one that takes it past these bytes. */
export const maxBundle = { count: 250, bytes: 256 * 1024 } as const;

export const inboxBundling = {
  /** Fewer messages than this are cheaper as rows. */
  minCount: 16,
  /** On SQLite, an app keeps no more bundles than this, which bounds the work of opening them all. */
  maxBundles: 200,
  /** A bundle this old has a slow or absent group, or a dead owner, and upkeep opens it. */
  staleMs: 3000,
  openedAtOnce: 10,
} as const;

/** Splits messages, in order, into the runs that can be bundles. A message with a delay or a TTL is alone. */
export function runsOf<Message extends Bundled>(messages: readonly Message[]): Run<Message>[] {
  const runs: [Message, ...Message[]][] = [];
  let bytes = 0;
  for (const message of messages) {
    const run = runs.at(-1);
    if (run && run.length < maxBundle.count && bytes < maxBundle.bytes && areAlike(run[0], message)) run.push(message);
    else {
      runs.push([message]);
      bytes = 0;
    }
    bytes += message.envelope.length;
  }
  return runs;
}

export function isTimed({ ttlMs, delayMs, availableAt }: Bundled): boolean {
  return (ttlMs ?? delayMs ?? availableAt) !== undefined;
}

/** Where a delivery waits in its lane. Key order beats priority. */
export function deliveryQueueOf({ key, priority }: StoredMessage): number {
  return key === undefined ? priority : queues.normal;
}

/** Where each stretch of consecutive numbers starts, and the number after each. */
export function stretchesOf(seqs: readonly number[]): [starts: number[], ends: number[]] {
  const starts = seqs.filter((seq, index) => seqs[index - 1] !== seq - 1);
  const lasts = seqs.filter((seq, index) => seqs[index + 1] !== seq + 1);
  return [starts, lasts.map((seq) => seq + 1)];
}

function areAlike(one: Bundled, other: Bundled): boolean {
  return (
    !isTimed(one) &&
    !isTimed(other) &&
    one.event === other.event &&
    one.origin === other.origin &&
    one.priority === other.priority &&
    one.group === other.group &&
    (one.key === undefined) === (other.key === undefined) &&
    one.isDirected === other.isDirected &&
    one.dropUnrouted === other.dropUnrouted &&
    (one.destinations === other.destinations || one.destinations?.join() === other.destinations?.join())
  );
}
