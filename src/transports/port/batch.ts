import type { Message } from "./message.ts";

/** How a consumer's messages are gathered. */
export interface Batching {
  readonly size: number;
  /** How long the first message of a batch that is not full waits for others. */
  readonly waitMs: number;
}

/** A message that has been authenticated, decoded and parsed, and so can join a batch. */
export interface Reading {
  readonly message: Message;
  readonly data: unknown;
  /** What the handler is told of it. */
  readonly facts: unknown;
}

/** Messages that must be handled in order. */
export interface Line {
  /**
   * Set when one of them is not handled, and those behind it come back as `held`. The transport then attempts only
   * that one, and clears this once it is done with it.
   */
  isBlocked: boolean;
}

/** The members of an `Attempt` that only a consumer with `batching` has. */
export interface BatchParts {
  /** The attempt only reads its message, and gives it to this in place of the handler. */
  readonly onRead?: ((reading: Reading) => void) | undefined;
  /** The message is read ahead of its turn, so a failure is not yet one to report. */
  readonly isAhead?: boolean | undefined;
  /** The attempt runs the handler on these. Its own `message` and `number` are those of the first. */
  readonly batch?: readonly Reading[] | undefined;
  /** A transport gives this to have several of a line's messages attempted at once, in order. */
  readonly line?: Line | undefined;
  /** By `performance.now()`. A message that could not start by then is interrupted. */
  readonly startBy?: number | undefined;
  /** Asked when its batch is about to start. If it gives false, the message is interrupted. */
  readonly mayStart?: (() => boolean) | undefined;
}
