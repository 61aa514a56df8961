/*
 * A stream as server-sent events. Browsers load this file, so nothing behind it imports Node.
 *
 *   : wirepact application/json 15000    The greeting: the items' codec, and the milliseconds between heartbeats.
 *   data: {"status":"paid"}              An item. In any codec but JSON, its bytes in base64.
 *   :                                    A heartbeat.
 *   event: end                           The last event. Its data is null, or the problem that ended the stream.
 *
 * EventSource reconnects whenever a response ends, so a page closes it at `end`. A stream that is worth opening again,
 * as when its server stops, has `interrupted` in place of `end`. Neither is named `error`, which is EventSource's own.
 */

export const eventStreamType = "text/event-stream";
export const endEvent = "end";
export const interruptedEvent = "interrupted";

/** The standard advises a comment about every 15 s, since proxies drop a quiet connection. */
export const defaultHeartbeatMs = 15_000;
export const heartbeatRange = { min: 100, max: 3_600_000 } as const;

/** How much text either end gathers before it makes the other wait. */
export const windowLength: number = 64 * 1024;

export interface Greeting {
  readonly contentType: string;
  readonly heartbeatMs: number;
}

export function writeGreeting({ contentType, heartbeatMs }: Greeting): string {
  return `: wirepact ${contentType} ${heartbeatMs}\n\n`;
}

/** Gives `undefined` for any other comment. */
export function readGreeting(comment: string): Greeting | undefined {
  const [, contentType, digits] = /^wirepact (\S+) (\d+)/.exec(comment) ?? [];
  const heartbeatMs = Math.min(Math.max(Number(digits), heartbeatRange.min), heartbeatRange.max);
  return contentType === undefined ? undefined : { contentType, heartbeatMs };
}
