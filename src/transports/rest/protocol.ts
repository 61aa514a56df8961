import { quote, WirepactError } from "../../contract/errors.ts";
import { isUrl } from "../../contract/kinds.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { hasMediaType, mediaTypeOf } from "../../http/media-type.ts";
import { canonicalSegment, pathOf, segmentsOf } from "../../http/mounting/spelling.ts";
import type { Reply, Request } from "../port/calls.ts";
import { type Content, limits } from "../port/message.ts";
import { problemType, readProblem } from "./problem.ts";
import { eventStreamType } from "./streams/wire.ts";

/* What the server and both clients agree on. Browsers load this file, so nothing behind it imports Node. */

/** The milliseconds that the sender will still wait. It is relative, so clocks need not agree. */
export const timeoutHeader = "wirepact-timeout-ms";
export const idHeader = "wirepact-id";
/** The kind of operation that the sender expects. Only a stream's request has it. */
export const callerHeader = "wirepact-caller";
/** On a refusal: the request was not run, so another instance may be given it. */
export const notRunHeader = "wirepact-not-run";

/** It has one segment, so no operation can have the same path. */
export function eventPath(channel: string): string {
  return `/${channel}`;
}

export function messageBytesOf(option: number | undefined): number {
  return wholeNumber("maxMessageBytes", option ?? limits.messageBytes);
}

/** A problem wraps an error's data, which may itself be as long as a message. */
export function answerBytesOf(maxMessageBytes: number): number {
  return maxMessageBytes + 64 * 1024;
}

export interface Address {
  readonly origin: string;
  /** It has no trailing slash. */
  readonly basePath: string;
}

/** Reads a client's `url` option, which is relative to `page` in a browser. The error never shows its credentials. */
export function addressOf(url: string | URL, page?: string): Address {
  let parsed: URL | undefined;
  try {
    if (typeof url === "string" || isUrl(url)) parsed = new URL(url, page);
  } catch {
    // It is refused below.
  }
  if (parsed?.protocol !== "http:" && parsed?.protocol !== "https:") {
    throw new WirepactError("invalid_config", 'url must be an http or https URL, such as "http://127.0.0.1:8080".');
  }
  if (parsed.username || parsed.password || parsed.search || parsed.hash) {
    throw new WirepactError(
      "invalid_config",
      "url cannot have credentials, a query or a fragment. Send credentials in the client's headers.",
    );
  }
  return { origin: parsed.origin, basePath: pathOf(segmentsOf(parsed.pathname).map(canonicalSegment)) };
}

/** Body parsers refuse an empty body that claims to be JSON, so an empty one names its codec in Accept. */
export function headersOf({ headers, contentType, body }: Content, timeoutMs = 30_000): Record<string, string> {
  return body.length === 0
    ? { ...headers, accept: contentType, [timeoutHeader]: `${timeoutMs}` }
    : { ...headers, "content-type": contentType, [timeoutHeader]: `${timeoutMs}` };
}

/** A stream has no deadline unless its caller gives one. */
export function streamHeadersOf(request: Request): Record<string, string> {
  const headers = headersOf(request, request.timeoutMs);
  if (request.timeoutMs === undefined) delete headers[timeoutHeader];
  return { accept: eventStreamType, ...headers, [callerHeader]: "stream" };
}

const emptyReply: Reply = { error: undefined, body: "" };

/** What a response means to a client that sent its request in `sentType`. */
export function replyOf(status: number, contentType: string | undefined, body: Uint8Array, sentType: string): Reply {
  if (status === 200 && hasMediaType(contentType, sentType)) return { error: undefined, body };
  if (status === 204) return emptyReply;
  const isProblem = status >= 400 || (status === 308 && hasMediaType(contentType, problemType));
  if (isProblem) return { error: readProblem(status, contentType, body) };
  const what = status >= 200 && status < 300 ? `${status} with ${quote(mediaTypeOf(contentType))}` : "with a redirect";
  return {
    error: { code: "malformed", message: `The server answered ${what}, which is not a reply. Check the client's url.` },
  };
}
