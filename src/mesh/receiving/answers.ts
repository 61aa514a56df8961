import type { Mount } from "../../http/mounting/mounts.ts";
import { type Refusal, refusals } from "../token.ts";
import { jsonType } from "../wire.ts";

export interface Answer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
}

export function problem(status: number, cause: string, message: string, headers: Answer["headers"] = {}): Answer {
  const body = Buffer.from(JSON.stringify({ cause, message }));
  return { status, headers: { "content-type": jsonType, ...headers }, body };
}

export function refusal(cause: Refusal): Answer {
  return problem(401, cause, refusals[cause], { "www-authenticate": "Bearer" });
}

/** It ends the connection, since where replicas share an address, only a new one can reach another of them. */
export function notReceiving(message: string): Answer {
  return problem(503, "not_receiving", message, { connection: "close" });
}

export function write(mount: Mount, { status, headers, body }: Answer, more?: Answer["headers"]): void {
  mount.send(status, { ...headers, ...more, "content-length": String(body.length) }, body);
}
