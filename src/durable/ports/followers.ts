import type { InboxRow, Lane } from "./rows.ts";

/** A blocked row that runs in one batch with its key's head. It is never claimed: whoever holds the head has it. */
export interface Follower extends InboxRow {
  /** The `seq` of that head. */
  readonly head: number;
}

/** The rows of a batch. The owner must hold every head, and every follower must still be there. */
export interface BatchRows {
  readonly heads: readonly number[];
  readonly followers: readonly number[];
}

export interface FollowerSearch {
  /** Rows that the owner has claimed. Any that it no longer holds has no followers. */
  readonly heads: readonly number[];
  readonly limit: number;
  /** The result ends with the row that takes it past this. */
  readonly maxBytes: number;
  /** A row that expires sooner could be buried while its handler ran. */
  readonly minTtlMs: number;
}

export interface Followers {
  /**
   * For each head in turn, the rows behind it in its key's order. They end before the first that is of another lane,
   * has failed or crashed, or expires too soon. It changes no row's state.
   */
  followers(lane: Lane, owner: string, search: FollowerSearch): Promise<readonly Follower[]>;
}
