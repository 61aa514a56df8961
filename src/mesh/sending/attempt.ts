import { messageOf } from "../../contract/errors.ts";
import type { Receipt, RemoteMessage } from "../../durable/ports/remote.ts";
import { isTargeted } from "../../durable/ports/target.ts";
import { splitBaseUrl } from "../../http/addresses.ts";
import type { HttpClient, HttpFailure, HttpOutcome, HttpResponse } from "../../http/client.ts";
import { type Refusal, refusals, type Ticket, type Tokens } from "../token.ts";
import {
  clip,
  decodeReceipt,
  deliverPath,
  deliverTargetedPath,
  encodeBatch,
  jsonOf,
  maxAnswerBytes,
  mountRemedy,
  protobufType,
  signatureHeader,
} from "../wire.ts";

export interface Setback {
  readonly kind: "held" | "unknown";
  readonly reason: string;
  /** Waiting will not mend it, as it would for a peer that is down. */
  readonly needsOperator: boolean;
  /** A TLS peer closed without a word. A crash looks like that, and so does the refusal of a client certificate. */
  readonly isHangUp?: boolean;
  /** Something in front of the destination refused the size. Smaller batches may pass, but its word rejects nothing. */
  readonly isOverLimit?: boolean;
}

export type Attempt =
  | { readonly kind: "answered"; readonly receipt: Receipt }
  | { readonly kind: "too-large"; readonly reason: string }
  | Setback;

export interface Route {
  readonly client: HttpClient;
  readonly tokens: Tokens;
  readonly destination: string;
  readonly url: string;
  readonly signal: AbortSignal;
}

const answerTimeoutMs = 8000;
/** A large batch gets longer, as if the network carried only this much. */
const slowBytesPerMs = 250;

interface Request {
  readonly path: string;
  readonly type: string;
  readonly body: Uint8Array;
  readonly timeoutMs: number;
  readonly maxResponseBytes: number;
  /** Ends its connection, so that the next request may reach another replica at the same address. */
  readonly isLast?: boolean | undefined;
}

/** Sends one request under a token of its own. The ticket tells whether an answer is the destination's. */
export async function post(
  route: Route,
  { type, path, isLast, ...request }: Request,
): Promise<{ ticket: Ticket; outcome: HttpOutcome }> {
  const ticket = route.tokens.issue(route.destination, request.body);
  const headers = { authorization: `Bearer ${ticket.token}`, "content-type": type };
  const { origin, root } = splitBaseUrl(route.url);
  const outcome = await route.client.send({
    ...request,
    origin,
    path: root + path,
    method: "POST",
    headers: isLast ? { ...headers, connection: "close" } : headers,
    cancel: route.signal,
  });
  return { ticket, outcome };
}

/** Posts one batch to one endpoint, and believes only what the destination has signed. */
export async function attempt(route: Route, messages: readonly RemoteMessage[]): Promise<Attempt> {
  const body = encodeBatch(messages);
  const timeoutMs = answerTimeoutMs + Math.floor(body.length / slowBytesPerMs);
  const path = messages.some(isTargeted) ? deliverTargetedPath : deliverPath;
  const request = { path, type: protobufType, body, timeoutMs, maxResponseBytes: maxAnswerBytes };
  const { ticket, outcome } = await post(route, request);
  if (outcome.kind !== "response") return failed(route, outcome);
  const { status, headers } = outcome;
  if (!ticket.isAnsweredBy(headers[signatureHeader], status, outcome.body)) return unsigned(route, outcome);
  if (status === 200) {
    const receipt = decodeReceipt(outcome.body, messages);
    if (receipt !== undefined) return { kind: "answered", receipt };
    return { kind: "unknown", reason: `The acks from ${route.url} do not match the batch.`, needsOperator: true };
  }
  if (status === 404 && path === deliverTargetedPath) {
    const reason = `${route.url} runs a Wirepact that is too old for a message published with \`to\`. Upgrade app "${route.destination}".`;
    return { kind: "held", reason, needsOperator: true };
  }
  const reason = `${route.url} answered ${status}: ${clip(memberOf(outcome.body, "message")) ?? "it gave no reason."}`;
  if (status === 413) return { kind: "too-large", reason };
  const isRefused = status >= 400 && status < 500;
  return { kind: isRefused || status === 503 ? "held" : "unknown", reason, needsOperator: isRefused && status !== 408 };
}

function failed({ url }: Route, { kind, error }: HttpFailure): Setback {
  const code = String((error as NodeJS.ErrnoException | undefined)?.code);
  const needsOperator = /CERT|SSL|TLS|SIGNATURE/.test(code);
  const why = clip(messageOf(error));
  if (url.startsWith("https:") && /^(UND_ERR_SOCKET|ECONNRESET|EPIPE)$/.test(code)) {
    const reason = `${url} hung up (${why}). If it asks for a client certificate, give mesh() one that it trusts in tls.`;
    return { kind: kind === "unsent" ? "held" : "unknown", reason, needsOperator, isHangUp: true };
  }
  if (kind === "unsent") return { kind: "held", reason: `${url} cannot be reached: ${why}`, needsOperator };
  return { kind: "unknown", reason: `${url} did not answer: ${why}`, needsOperator };
}

function unsigned({ url, destination }: Route, { status, body }: HttpResponse): Setback {
  if (status !== 401) {
    const reason = `${url} answered ${status} without the signature of app "${destination}", so nothing is acked.${hintFor(status, body)}`;
    // A proxy answers 502 to 504 for a peer that is down.
    return { kind: "unknown", reason, needsOperator: status < 502, isOverLimit: status === 413 };
  }
  const cause = memberOf(body, "cause") ?? "";
  const why = Object.hasOwn(refusals, cause) ? refusals[cause as Refusal] : `It gave no known cause.${guarded}`;
  const reason = `${url} refused the token (401). ${why}`;
  return { kind: "held", reason, needsOperator: cause !== "wrong_destination" };
}

const guarded = " A login or another guard may stand before the mesh. Mount its handler first, or exempt its path.";
const misplaced = " Check that its advertise leads to where the mesh's handler is mounted, before any catch-all route.";

/** What most likely answered in the mesh's place. Nothing of the answer is quoted, since anyone may have written it. */
function hintFor(status: number, body: Buffer): string {
  if (status < 300) return ` Another route or page answered.${misplaced}`;
  if (status < 400)
    return ` It is a redirect, which is never followed. Check the scheme and path of its advertise.${guarded}`;
  if (status === 403) return guarded;
  if (status === 404 || status === 405) return ` The mesh is not at that path.${misplaced}`;
  if (status === 413) return ` A proxy or a body parser refused the size. Raise its limit. ${mountRemedy}`;
  if (status === 400 || status === 415) return ` A body parser may have refused ${protobufType}. ${mountRemedy}`;
  return memberOf(body, "cause") === "not_receiving" ? " The app has not started." : "";
}

function memberOf(body: Buffer, name: "cause" | "message"): string | undefined {
  const member = (jsonOf(body) as Record<string, unknown> | undefined)?.[name];
  return typeof member === "string" ? member : undefined;
}
