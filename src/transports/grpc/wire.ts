import protobuf from "protobufjs";
import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import type { Issue } from "../../contract/errors.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { readWireError, type WireError } from "../port/wire-error.ts";
import { grpcProto, healthProto } from "./proto-text.ts";
import { hasShape } from "./shape.ts";

export const metadataNames = {
  contentType: "wirepact-content-type",
  /** "call" or "stream". It also says that the caller reads an error from a message, and wants no resend to run. */
  caller: "wirepact-caller",
  error: "wirepact-error-bin",
  /** On a typed stream: the server will not let an error overtake its items. */
  ordered: "wirepact-ordered",
  /** On a refusal: the server is stopping, so a new connection may do better. */
  draining: "wirepact-draining",
  /** On a refusal: the call names another app than this server's. */
  misdirected: "wirepact-misdirected",
} as const;

/** A stream's message takes no further item once it is this long. */
export const batchBytes = 32 * 1024;

/** What a typed stream's message counts for besides its bytes, so that empty ones are bounded too. */
export const messageOverheadBytes = 64;

/** The tag of the highest field number. In a typed method, a message that starts with it holds an Error. */
const errorTag = Buffer.of(0xfa, 0xff, 0xff, 0xff, 0x0f);

interface ErrorFields {
  readonly code: string;
  readonly message: string;
  readonly declared: boolean | undefined;
  readonly data: Uint8Array;
  readonly issues: readonly Issue[];
}

/** A Reply or an Items: on the wire, a Reply is an Items with at most one item. */
export interface Answer {
  readonly items: readonly Uint8Array[];
  readonly error: WireError | undefined;
}

export const schema = new protobuf.Root();
for (const text of [grpcProto, healthProto]) protobuf.parse(text, schema);
schema.resolveAll();
const RequestType = schema.lookupType("wirepact.grpc.Request");
const ItemsType = schema.lookupType("wirepact.grpc.Items");
const ErrorType = schema.lookupType("wirepact.grpc.Error");

/** Makes a Request, a Reply or an Items. */
export function wrap(bodies: readonly Body[]): Buffer {
  return bufferOf(ItemsType.encode({ items: bodies.map(bufferOf) }).finish());
}

/** Makes a Reply or an Items of an error. */
export function wrapError(error: WireError): Buffer {
  return bufferOf(ItemsType.encode({ error: fieldsOf(error) }).finish());
}

/** Makes a typed method's last message of an error. Only a Wirepact caller is sent one. */
export function wrapTypedError(error: WireError): Buffer {
  return Buffer.concat([errorTag, protobuf.Writer.create().bytes(encodeError(error)).finish()]);
}

export function encodeError(error: WireError, truncated?: true): Buffer {
  return bufferOf(ErrorType.encode({ ...fieldsOf(error), truncated }).finish());
}

function fieldsOf({ code, message, declared, data, issues = [] }: WireError): ErrorFields {
  const texts = issues.map((issue) => ({ path: wellFormed(issue.path), message: wellFormed(issue.message) }));
  return { code, message: wellFormed(message), declared, data: bufferOf(json.encode(data)), issues: texts };
}

/** Protobuf strings and gRPC's status message must be UTF-8, which has no lone surrogate. */
export function wellFormed(text: string, maxBytes?: number): string {
  return Buffer.from(text).toString("utf8", 0, maxBytes);
}

/* Each reader gives `undefined` for bytes that are not its message. */

export function readRequest(message: Buffer): Body | undefined {
  return read(RequestType, message, ({ body }: { body: Uint8Array }) => (body.length === 0 ? "" : body));
}

export function readAnswer(message: Buffer): Answer | undefined {
  return read(ItemsType, message, ({ items, error }: { items: Uint8Array[]; error: ErrorFields | null }) =>
    // Every error of ours has a code, so one without is some other message's second field.
    error?.code === "" ? undefined : { items, error: error ? errorOf(error) : undefined },
  );
}

export function readTypedAnswer(message: Buffer): Answer | undefined {
  if (message[0] !== errorTag[0] || !errorTag.equals(message.subarray(0, errorTag.length))) {
    return { items: [message], error: undefined };
  }
  try {
    const error = readError(bufferOf(protobuf.Reader.create(message.subarray(errorTag.length)).bytes()));
    return error && { items: [], error };
  } catch {
    return undefined;
  }
}

export function readError(trailer: Buffer): WireError | undefined {
  return read(ErrorType, trailer, errorOf);
}

export function read<Fields, T>(type: protobuf.Type, bytes: Buffer, take: (fields: Fields) => T): T | undefined {
  try {
    return hasShape(type, bytes) ? take(type.decode(bytes) as Fields) : undefined;
  } catch {
    return undefined;
  }
}

function errorOf({ code, message, declared, data, issues }: ErrorFields): WireError | undefined {
  const plain = issues.length === 0 ? undefined : issues.map(({ path, message }) => ({ path, message }));
  return readWireError({ code, message, declared, data: json.decode(data), issues: plain });
}

/** The serializer that grpc-js is given: messages reach it as bytes. */
export function asIs(message: Buffer): Buffer {
  return message;
}
