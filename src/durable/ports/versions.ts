import type { Lane } from "./rows.ts";

/**
 * A retry with `awaitsVersion` leaves its row waiting for code that knows that version of the event. The row stays its
 * key's head, and `Holds.list` shows it as `newer-version`, with the highest version that it counted as the detail.
 */
export interface AwaitedVersions {
  /** Makes due up to `limit` of the lane's unclaimed rows that await this version or a lower one. Resolves to how many. */
  recall(lane: Lane, version: number, limit: number): Promise<number>;
}
