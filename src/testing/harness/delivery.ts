import type { Dispatch, Message } from "../../transports/port/message.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import type { Purpose } from "../../transports/port/transport.ts";
import type { Sorted } from "./limits.ts";
import type { Pool } from "./pools.ts";

export interface Sent {
  readonly origin: string;
  readonly purpose: Purpose;
  readonly message: Message;
  readonly dispatch: Dispatch;
  /** The one pool that may have it, for a fault or a replay. */
  readonly pool?: string;
  readonly onUnrouted?: () => void;
  /** For a message in a slot that has come due: frees the slot, and resolves to whether the message was still there. */
  readonly take?: () => Promise<boolean>;
}

/** One pool's copy of a message. */
export interface Delivery {
  readonly sent: Sent;
  readonly pool: Pool;
  readonly expiresAt: number;
  /** Deliveries with the same one run in order. */
  readonly line: string | Pool | undefined;
  dueAt: number;
  attempts: number;
  isRunning: boolean;
  isDuplicate: boolean;
  /** An attempt was cut short, and may have taken effect. */
  isUnknown: boolean;
  lastError?: string;
  /** Only a member that knows this version may take it. */
  awaitsVersion?: number;
  sorted?: Sorted;
  /** The largest batch that it may be in. */
  cap?: number | undefined;
  /** When its batch stops waiting to fill. */
  startsAt?: number;
}

export function deliveryOf(sent: Sent, pool: Pool, line: Delivery["line"], expiresAt: number): Delivery {
  return { sent, pool, line, expiresAt, dueAt: 0, attempts: 0, isRunning: false, isDuplicate: false, isUnknown: false };
}

export function lineOf(sent: Sent, pool: Pool, semantics: Semantics, hasStore: boolean): Delivery["line"] {
  const { channel, key } = sent.message;
  if (pool.members[0]?.consumer.isOrdered && (semantics.ordering === "per-channel" || sent.purpose === "reply"))
    return pool;
  // Only a store keeps a key's order across events.
  const scope = hasStore ? sent.origin : channel;
  return semantics.partitioning && key !== undefined ? JSON.stringify([pool.name ?? pool.id, scope, key]) : undefined;
}
