import type { StatusObject } from "@grpc/grpc-js";
import { type ErrorCode, WirepactError } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import type { WireError } from "../port/wire-error.ts";
import { metadataNames, readError, wellFormed } from "./wire.ts";

/** gRPC's status codes, each with the code that it stands for when no Wirepact error comes with it. */
const statuses = [
  ["OK", "internal"],
  // A call that this side cancelled has already failed, so this one was cut off by the peer.
  ["CANCELLED", "unavailable"],
  ["UNKNOWN", "internal"],
  ["INVALID_ARGUMENT", "invalid_argument"],
  ["DEADLINE_EXCEEDED", "timeout"],
  ["NOT_FOUND", "not_found"],
  ["ALREADY_EXISTS", "conflict"],
  ["PERMISSION_DENIED", "permission_denied"],
  ["RESOURCE_EXHAUSTED", "too_large"],
  ["FAILED_PRECONDITION", "conflict"],
  ["ABORTED", "conflict"],
  ["OUT_OF_RANGE", "invalid_argument"],
  ["UNIMPLEMENTED", "not_found"],
  ["INTERNAL", "internal"],
  ["UNAVAILABLE", "unavailable"],
  ["DATA_LOSS", "internal"],
  ["UNAUTHENTICATED", "unauthenticated"],
] as const satisfies readonly (readonly [string, ErrorCode])[];

type StatusName = (typeof statuses)[number][0];

const statusNames = new Map<string, StatusName>([
  ["invalid_argument", "INVALID_ARGUMENT"],
  ["invalid_data", "INVALID_ARGUMENT"],
  ["malformed", "INVALID_ARGUMENT"],
  ["too_large", "RESOURCE_EXHAUSTED"],
  ["not_found", "NOT_FOUND"],
  ["conflict", "ABORTED"],
  ["unauthenticated", "UNAUTHENTICATED"],
  ["permission_denied", "PERMISSION_DENIED"],
  ["unavailable", "UNAVAILABLE"],
  ["timeout", "DEADLINE_EXCEEDED"],
  ["cancelled", "CANCELLED"],
  ["internal", "INTERNAL"],
]);

const remedies: Partial<Record<StatusName, string>> = {
  DEADLINE_EXCEEDED: "It may have run.",
  RESOURCE_EXHAUSTED: "Send less, or raise the receiver's maxMessageBytes.",
  UNIMPLEMENTED: "Check the url, and that the server has this version of the contract.",
};

/** A typed method can give any status, by declaring an error of its name. */
export function statusNameOf({ code, declared }: WireError, isTyped: boolean): StatusName {
  const named = isTyped && declared ? statuses.slice(1).find(([name]) => name === code.toUpperCase())?.[0] : undefined;
  return named ?? statusNames.get(code) ?? (declared ? "FAILED_PRECONDITION" : "INTERNAL");
}

/** The error that a Wirepact server put in a status. */
export function errorIn({ metadata }: StatusObject): WireError | undefined {
  const [trailer] = metadata?.get(metadataNames.error) ?? [];
  return Buffer.isBuffer(trailer) ? readError(trailer) : undefined;
}

/** The error for a status that came from grpc-js, a proxy or another kind of server. */
export function failureOf({ code, details, metadata }: StatusObject, operation: Operation, note = ""): WirepactError {
  const [name, meaning] = statuses[code] ?? statuses[2];
  // grpc-js reports some broken connections as INTERNAL.
  const isBroken = name === "INTERNAL" && details.startsWith("Received RST_STREAM");
  const what = `"${operation.fullName}" failed with gRPC status ${name}: ${JSON.stringify(wellFormed(details, 300))}.`;
  // Trailers may hold secrets, so loggers are not shown them.
  const cause = Object.defineProperty(Object.assign(new Error(name), { code, details }), "metadata", {
    value: metadata,
  });
  return new WirepactError(isBroken ? "unavailable" : meaning, [what, remedies[name], note].filter(Boolean).join(" "), {
    cause,
  });
}
