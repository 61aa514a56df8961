import { bufferOf } from "../../../../flow/bytes.ts";
import type { RunKey } from "../../../ports/runs.ts";
import { maxWriteBytes, SharedWrites } from "../connection/shared-writes.ts";

/** Each may take an advisory lock, of which the server has only so many. */
const maxWrites = 256;

interface Entry<Item> {
  readonly run: string;
  readonly item: Item;
  readonly bytes: number;
}

/**
 * Writes to runs that share commits. `write` gets them sorted by run, so that every replica locks runs in the same order,
 * and gives the replies by position. The sort is stable, so one run's writes keep their order.
 */
export function sharedRunWrites<Item, Reply>(
  write: (items: readonly Item[]) => Promise<readonly Reply[]>,
): (run: RunKey, item: Item, bytes: number) => Promise<Reply> {
  async function writeSorted(entries: readonly Entry<Item>[]): Promise<Reply[]> {
    const sorted = entries.toSorted((one, other) => Number(one.run > other.run) - Number(one.run < other.run));
    const replies = await write(sorted.map(({ item }) => item));
    const byEntry = new Map(sorted.map((entry, index) => [entry, replies[index]]));
    return entries.map((entry) => byEntry.get(entry) as Reply);
  }
  const writes = new SharedWrites(writeSorted, ({ bytes }) => Math.max(bytes, maxWriteBytes / maxWrites));
  return ({ workflow, id }, item, bytes) =>
    writes.add({ run: `${workflow}\t${id}`, item, bytes }, undefined) as Promise<Reply>;
}

export function base64(bytes: Uint8Array): string {
  return bufferOf(bytes).toString("base64");
}
