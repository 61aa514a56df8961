import type { Message } from "./message.ts";

/**
 * The way from a broker into an app's own store, for `durable({ remote })`. A transport that is durable and at least
 * once gives it batches in place of single attempts, so that many messages share one commit.
 */
export interface Intake {
  /** Replicas compete under this name, and the broker keeps messages for it while none runs. */
  readonly pool: string;
  /** Where the transport can, one order holds across all of them. Channels that other replicas added stay. */
  readonly channels: readonly string[];
  /** Channels that the pool once took, and that the broker should stop keeping for it. */
  readonly retired: readonly string[];
  /**
   * Takes a batch, in the broker's order. The next batch of a queue or partition comes, on any replica, only after
   * this one has ended. The answer is by position: `undefined` to ack, or why the message must become a dead letter.
   * If it rejects, nothing is acked, and the same messages are given again, with backoff and without limit.
   */
  take(messages: readonly Message[]): Promise<readonly (string | undefined)[]>;
}

export const maxIntake = { count: 1000, bytes: 4 * 1024 * 1024 } as const;
