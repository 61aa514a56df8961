import type { Purpose, Readiness } from "../port/transport.ts";
import type { Packet } from "./packet.ts";

/*
 * Every app is a peer of the hub, the hub's own app too.
 *
 *   joining      hello -> welcome, on every connection
 *   publishing   pub -> ack, once every group has room. A sender keeps one window unacknowledged on each channel.
 *   subscribing  sub -> subscribed, then msg -> credit, and at last unsub -> unsubscribed
 *   leaving      bye -> bye. A hub that stops begins with closing -> paused, so that nothing is in flight.
 *
 * Windows belong to channels and subscriptions, and both ends always read their socket, so nothing holds up the rest.
 */

export interface Pub {
  readonly op: "pub";
  readonly channel: string;
  readonly purpose?: Purpose;
  /** Comes back in the ack. */
  readonly ref?: number | undefined;
  readonly packets: readonly Packet[];
}

export interface Sub {
  readonly op: "sub";
  readonly channel: string;
  /** The peer's name for the subscription. Default: the channel. */
  readonly sub?: string;
  readonly group?: string | undefined;
  readonly concurrency?: number;
  /** Shows that a reply channel is the peer's own. */
  readonly proof?: string | undefined;
}

export interface Credit {
  readonly op: "credit";
  readonly sub: string;
  /** How many more messages have been handled. Default: 1. */
  readonly count?: number;
  /** How many messages to send ahead, beyond the concurrency. */
  readonly prefetch?: number;
}

export interface Refusal {
  readonly code: "unavailable" | "too_large";
  readonly message: string;
}

export type ToHub =
  | Pub
  | Sub
  | Credit
  | { readonly op: "unsub"; readonly sub: string }
  | { readonly op: "hello"; readonly session: number }
  | { readonly op: "paused" | "bye" };

export type FromHub =
  | { readonly op: "msg"; readonly sub: string; readonly channel: string; readonly packets: readonly Packet[] }
  | {
      readonly op: "ack";
      readonly channel: string;
      readonly ref: number | undefined;
      readonly error?: Refusal | undefined;
    }
  | { readonly op: "subscribed" | "unsubscribed"; readonly sub: string }
  | { readonly op: "welcome"; readonly session: number; readonly maxMessageBytes: number }
  | { readonly op: "error"; readonly message: string }
  | { readonly op: "ping" | "closing" | "bye" | "reset" };

export type Command = ToHub | FromHub;

/** In the unit of `weightOf`. */
export const bounds = {
  /** A batch leaves as soon as it weighs this much. */
  batch: 128 * 1024,
  /** What a sender may have unacknowledged on a channel, and what the hub queues for a group. */
  window: 2 * 1024 * 1024,
  /** What may wait at the hub for room on one channel, from all senders. */
  backlog: 256 * 1024 * 1024,
} as const;

export const maxPrefetch = 2048;
export const maxSubscriptions = 10_000;
/** How many unanswered calls and streams the hub remembers for one server. */
export const maxOpenCalls = 50_000;
export const largestMessageBytes = 128 * 1024 * 1024;
/** What a frame may hold besides its largest body. */
export const frameSlackBytes = 512 * 1024;

/** An app's way to the hub. */
export interface Wire {
  /** Resolves once joined, or once it has waited long enough. */
  open(end: WireEnd): Promise<void>;
  send(command: ToHub): void;
  /** For a wire that gathers what it is sent: writes that without waiting for the turn to end. */
  flush?(): void;
  readiness(): Readiness;
  close(deadline: AbortSignal): Promise<void>;
}

/** The app's end of a wire. No method is called from inside `send`. */
export interface WireEnd {
  /** The hub knows nothing of the app yet. */
  joined(maxMessageBytes: number): void;
  take(command: FromHub): void;
  /** After an orderly parting, nothing that was sent either way is lost. */
  lost(isOrderly: boolean): void;
}

type Check = (value: unknown) => boolean;
const name: Check = (value) => typeof value === "string" && /^[!-~]{1,255}$/.test(value);
const whole: Check = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const purpose: Check = (value) => value === "event" || value === "request" || value === "reply";
const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);

const fieldsByOp = new Map<unknown, Record<string, Check>>([
  ["pub", { channel: name, purpose: optional(purpose), ref: optional(whole) }],
  [
    "sub",
    { channel: name, sub: optional(name), group: optional(name), concurrency: optional(whole), proof: optional(name) },
  ],
  ["credit", { sub: name, count: optional(whole), prefetch: optional(whole) }],
  ["unsub", { sub: name }],
  ["hello", { session: whole }],
  ["paused", {}],
  ["bye", {}],
]);

/** Why the hub cannot act on a command, if it cannot. */
export function faultIn(command: Record<string, unknown>): string | undefined {
  const fields = fieldsByOp.get(command.op);
  if (fields === undefined) return `"op" must be one of: ${[...fieldsByOp.keys()].join(", ")}.`;
  for (const field in fields) if (!fields[field]?.(command[field])) return `"${field}" is missing or not usable.`;
  return undefined;
}
