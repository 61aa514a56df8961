import { queues } from "../states.ts";

/** What an exchange saw of its lane. */
export interface Scan {
  readonly now: number;
  /** For each queue that can be claimed from, the due time of its first row. */
  readonly first: readonly (number | null)[];
  /** How long it took to find those rows. */
  readonly scanMs: number;
}

const start = Array<number>(queues.settled + 1).fill(0);
const slowScanMs = 3;
/** A busy server makes one scan slow. Only dead entries make several in a row slow. */
const slowScans = 3;
/** A row is due from a moment before its commit. */
const slackMs = 250;
const fullScanEveryMs = 1000;

/**
 * While an old snapshot is open, the index entries of settled rows stay, and each claim would crawl over them all.
 * Once that shows, claims start from where the last one ended, and a full scan each second finds the rows that have
 * come back below that mark. Only heads are claimed, so no key's order depends on it.
 */
export class LowWater {
  #marks: readonly number[] = start;
  #slow = 0;
  #scannedAt = 0;

  /** For each queue, the due time from which to look. */
  from(): readonly number[] {
    return this.#slow >= slowScans && performance.now() - this.#scannedAt < fullScanEveryMs ? this.#marks : start;
  }

  note(from: readonly number[], { now, first, scanMs }: Scan): void {
    this.#marks = start.map((_, queue) => Math.min(first[queue] ?? now, now - slackMs));
    if (from !== start) return;
    this.#slow = scanMs > slowScanMs ? this.#slow + 1 : 0;
    this.#scannedAt = performance.now();
  }
}
