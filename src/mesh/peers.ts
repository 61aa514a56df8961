import type { HttpClient } from "../http/client.ts";
import { post } from "./sending/attempt.ts";
import type { Tokens } from "./token.ts";
import { jsonOf, jsonType, maxNoteBytes, signatureHeader } from "./wire.ts";

export type Reply =
  | { readonly kind: "answered"; readonly value: unknown }
  /** It is the app, but has no such route: an older release, or a peer in another language. */
  | { readonly kind: "unversed" }
  /** The app is not there, or not for this process: a dead address, a stranger, or other keys. */
  | { readonly kind: "absent" }
  /** It took the question, and gave no answer yet. */
  | { readonly kind: "silent" };

export interface Question {
  readonly app: string;
  readonly url: string;
  readonly path: string;
  readonly note: object;
  readonly timeoutMs: number;
  /** Ends its connection, so that the next question may reach another replica at the same address. */
  readonly isLast?: boolean;
}

/** Puts one question, in JSON, to one process. It believes only what that app has signed, and never rejects. */
export type Ask = (question: Question, signal: AbortSignal) => Promise<Reply>;

export function asking(client: HttpClient, tokens: Tokens): Ask {
  return async ({ app, url, path, note, timeoutMs, isLast }, signal) => {
    const body = Buffer.from(JSON.stringify(note));
    const request = { path, type: jsonType, body, timeoutMs, isLast, maxResponseBytes: maxNoteBytes };
    const { ticket, outcome } = await post({ client, tokens, destination: app, url, signal }, request);
    if (outcome.kind !== "response") return { kind: outcome.kind === "unsent" ? "absent" : "silent" };
    const { status, headers } = outcome;
    if (!ticket.isAnsweredBy(headers[signatureHeader], status, outcome.body)) return { kind: "absent" };
    if (status === 200) return { kind: "answered", value: jsonOf(outcome.body) };
    return { kind: status >= 500 ? "silent" : "unversed" };
  };
}
