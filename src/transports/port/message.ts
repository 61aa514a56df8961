import type { Body } from "../../codec/codec.ts";

/** Names are lower case. Values are printable ASCII, so every transport carries them as they are. */
export type Headers = Readonly<Record<string, string>>;

/** What every message and request carries. */
export interface Content {
  readonly headers: Headers;
  readonly contentType: string;
  readonly body: Body;
}

export interface Message extends Content {
  readonly id: string;
  /** The event's name, for an event. */
  readonly channel: string;
  readonly key: string | undefined;
}

export const priorities = ["high", "normal", "low"] as const;
export type Priority = (typeof priorities)[number];

export interface Target {
  readonly app: string;
  /** Default: each of the app's groups that subscribes to the event. */
  readonly group?: string | undefined;
}

export type IfPending = "replace" | "keep";

/** How the messages of one publish are to travel. Only a transport with `transactions` is given one. */
export interface Dispatch {
  readonly delayMs: number | undefined;
  /** Milliseconds since the epoch. */
  readonly availableAt: number | undefined;
  readonly priority: Priority;
  readonly ttlMs: number | undefined;
  /** The publisher's group that is told of dead letters. */
  readonly faultsTo: string | undefined;
  /** Apps that are owed the messages even if their subscriptions are not known yet. */
  readonly expect: readonly string[];
  /** The one app, or group, that gets the messages. */
  readonly to?: Target;
  /** The slot of each message, by position. */
  readonly slots?: { readonly names: readonly string[]; readonly ifPending: IfPending };
}

/** The headers that Wirepact itself sets. */
export const headerNames = {
  correlationId: "wirepact-correlation-id",
  causationId: "wirepact-causation-id",
  values: "wirepact-context",
  /** Of an event's schema. Version 1 sends none. */
  version: "wirepact-version",
  /** On a workflow's turn: the id of the message that started the run. */
  run: "wirepact-run",
  /** Milliseconds since the epoch, from which a subscriber measures its lag. Only telemetry sets it. */
  dueAt: "wirepact-due-at",
  traceparent: "traceparent",
  tracestate: "tracestate",
  /** On a fault, whose body is the failed message's: the rest of the `Fault`, as JSON. It alone may be any text. */
  fault: "wirepact-fault",
} as const;

/** What a broker's messages carry in headers, where the broker has no field of its own for it. */
export const brokerHeaders = {
  id: "wirepact-id",
  /** Percent-encoded. */
  key: "wirepact-key",
  attempt: "wirepact-attempt",
  /** On a dead letter: why, where it was published, and which pool gave up. */
  reason: "wirepact-reason",
  channel: "wirepact-channel",
  pool: "wirepact-pool",
} as const;

export const limits = {
  /** The default bound on a body. */
  messageBytes: 4 * 1024 * 1024,
  /** The names and values of the user's headers, together. */
  headerBytes: 8 * 1024,
  /** The execution context's values, URL-encoded. */
  contextBytes: 2 * 1024,
  idLength: 200,
  keyLength: 512,
} as const;

const idPattern = new RegExp(`^[!-~]([ -~]{0,${limits.idLength - 2}}[!-~])?$`);
// biome-ignore lint/suspicious/noControlCharactersInRegex: databases refuse or cut text at NUL
const unstorable = /[\u0000\p{Surrogate}]/u;

/** An id is printable ASCII with no space at either end. */
export function isMessageId(id: unknown): id is string {
  return typeof id === "string" && idPattern.test(id);
}

/** A key is any well-formed text without NUL, within the length limit. */
export function isPartitionKey(key: unknown): key is string {
  return typeof key === "string" && key.length <= limits.keyLength && !unstorable.test(key);
}

export function isHeaders(value: unknown): value is Headers {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return false;
  for (const name in value) if (typeof (value as Headers)[name] !== "string" || name === "__proto__") return false;
  return true;
}
