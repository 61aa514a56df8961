import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { brand } from "../../../contract/kinds.ts";
import type { Operation } from "../../../contract/service.ts";
import { mediaTypeOf } from "../../../http/media-type.ts";
import { type Headers, isMessageId, limits } from "../../port/message.ts";
import { fromWireError, otherKindError } from "../../port/wire-error.ts";
import { callerHeader, idHeader, timeoutHeader } from "../protocol.ts";
import { eventStreamType } from "../streams/wire.ts";

/** A body that cannot be read as it is labelled. */
export class UnsupportedMedia extends WirepactError {}

export const isUnsupportedMedia = brand("UnsupportedMedia", UnsupportedMedia);

export function hasBody(headers: IncomingHttpHeaders): boolean {
  return Number(headers["content-length"]) > 0 || headers["transfer-encoding"] !== undefined;
}

/**
 * Picks the codec for a request and its reply, from `known`, whose first is the default. Any site can make a browser
 * POST a form, or nothing at all, with its user's cookies. Such a request has an Origin, and can have neither a
 * codec's content type nor a header of Wirepact's.
 */
export function contentTypeOf({ method, headers }: IncomingMessage, known: readonly string[]): string {
  const header = headers["content-type"];
  if (header !== undefined && known.includes(header)) return header;
  const mediaType = mediaTypeOf(header);
  if (known.includes(mediaType)) return mediaType;
  const isOurs = headers[timeoutHeader] !== undefined || headers[callerHeader] !== undefined;
  const mayBeForged = method === "POST" && headers.origin !== undefined && !isOurs;
  if (!hasBody(headers) && !mayBeForged) return known.find((type) => type === headers.accept) ?? (known[0] as string);
  const fault = mediaType === "" ? "has no content type" : `has the content type ${quote(mediaType)}`;
  const wanted = known.map((type) => `"Content-Type: ${type}"`).join(" or ");
  throw new UnsupportedMedia("malformed", `The request ${fault}. Send it with ${wanted}.`);
}

export function checkEncoding({ "content-encoding": encoding }: IncomingHttpHeaders): void {
  if (encoding === undefined || encoding.toLowerCase() === "identity") return;
  throw new UnsupportedMedia("malformed", `The body has the encoding ${quote(encoding)}. Send it uncompressed.`);
}

export function timeoutOf(headers: IncomingHttpHeaders): number | undefined {
  const text = headers[timeoutHeader];
  if (text === undefined) return undefined;
  const timeoutMs = Number(text);
  if (text !== "" && Number.isFinite(timeoutMs)) return Math.max(0, timeoutMs);
  throw new WirepactError("invalid_argument", `${timeoutHeader} must be a number of milliseconds, not ${quote(text)}.`);
}

/**
 * Refuses a caller whose contract has the other kind of operation, before anything runs. Wirepact's clients name the
 * kind only for a stream. Their calls are known by a deadline, at the standard path, with no wish for events.
 */
export function checkKind(operation: Operation, headers: IncomingHttpHeaders, isStandardPath: boolean): void {
  const named = headers[callerHeader];
  if (named !== undefined && named !== operation.kind) throw fromWireError(otherKindError(operation, named));
  if (named !== undefined || operation.kind === "call" || !isStandardPath) return;
  if (headers[timeoutHeader] === undefined || headers.accept?.toLowerCase().includes(eventStreamType)) return;
  const { message } = otherKindError(operation, "call");
  throw new WirepactError("not_found", `${message} To read it by hand, send "Accept: ${eventStreamType}".`);
}

/** Whether it asks as EventSource does. Wirepact's own clients POST. */
export function isEventSource({ method, headers }: IncomingMessage): boolean {
  return method === "GET" && mediaTypeOf(headers.accept) === eventStreamType;
}

export function idOf(headers: IncomingHttpHeaders): string | undefined {
  const id = headers[idHeader];
  if (id === undefined || isMessageId(id)) return id;
  throw new WirepactError(
    "invalid_argument",
    `${idHeader} must be 1 to ${limits.idLength} printable ASCII characters.`,
  );
}

/** Node gives every header as a string, but for Set-Cookie. */
export function plainHeaders(headers: IncomingHttpHeaders): Headers {
  const cookies = headers["set-cookie"];
  return (cookies === undefined ? headers : { ...headers, "set-cookie": cookies.join(", ") }) as Headers;
}
