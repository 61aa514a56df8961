import type { IfPending } from "../../transports/port/message.ts";
import type { Outgoing } from "./rows.ts";

/** It has a `delayMs` or an `availableAt`. */
export interface Slotted extends Outgoing {
  readonly slot: string;
}

/**
 * Names for delayed messages of the outbox. An app has at most one that is not yet due for each event and slot. Once it
 * is due the slot is free, and nothing here touches that message, whether it has been relayed or not.
 *
 * Writers of one slot take turns. The relay waits for none of them: it passes over a message that an open transaction
 * has replaced, kept or cancelled, until that ends. A synchronous store's `In` methods return and throw synchronously.
 */
export interface Slots {
  /** Puts each message in its slot, in order, all or nothing. It writes nothing once the signal has aborted. */
  fill(messages: readonly Slotted[], ifPending: IfPending, isRelaying?: boolean, signal?: AbortSignal): Promise<void>;
  fillIn(tx: unknown, messages: readonly Slotted[], ifPending: IfPending, isRelaying?: boolean): void | Promise<void>;
  /** Whether it deleted a message. */
  cancel(event: string, slot: string): Promise<boolean>;
  cancelIn(tx: unknown, event: string, slot: string): boolean | Promise<boolean>;
}
