import { asDeclared } from "../../codec/arrival.ts";
import type { Body } from "../../codec/codec.ts";
import { byteLengthOf } from "../../codec/size.ts";
import { type ErrorCode, errorCodes, type Issue, quote, WirepactError } from "../../contract/errors.ts";
import { keptIssues } from "../../contract/schema.ts";
import type { Operation } from "../../contract/service.ts";

/** An error as a caller may see it. The JSON codec carries it unchanged. */
export interface WireError {
  readonly code: string;
  readonly message: string;
  /** The operation declares this code. */
  readonly declared?: true | undefined;
  readonly data?: unknown;
  readonly issues?: readonly Issue[] | undefined;
}

export const internalError: WireError = { code: "internal", message: "The server failed. Its log has the cause." };
export const stoppedError: WireError = { code: "unavailable", message: "The server stopped before it had answered." };

/** For a caller whose contract has a call where the server's has a stream, or the reverse. */
export function otherKindError({ fullName, kind }: Operation, expected: unknown): WireError {
  const what = `"${fullName}" is a ${kind} on this server, and the caller expects ${quote(expected)}.`;
  return { code: "not_found", message: `${what} Give both the same contract.` };
}

export function toWireError({ code, message, declaredBy, data, issues }: WirepactError): WireError {
  return { code, message, declared: declaredBy === undefined ? undefined : true, data, issues };
}

/** Reads a decoded error from a peer. Gives `undefined` for anything that is not one. */
export function readWireError(value: unknown): WireError | undefined {
  const { code, message, declared, data, issues } = (value ?? {}) as Record<string, unknown>;
  if (typeof code !== "string" || typeof message !== "string") return undefined;
  if (declared === true) return { code, message, declared, data };
  return {
    code: errorCodes.includes(code as ErrorCode) ? code : "internal",
    message,
    issues: Array.isArray(issues) && issues.every(isIssue) ? keptIssues(issues) : undefined,
  };
}

/** The error that a caller is given. An event has no operation. */
export function fromWireError(
  { code, message, declared, data, issues }: WireError,
  operation?: Operation,
): WirepactError {
  if (declared && operation !== undefined) {
    const schema = Object.hasOwn(operation.errors, code) ? operation.errors[code] : undefined;
    return new WirepactError(code, message, { declaredBy: operation.fullName, data: asDeclared(schema, data) });
  }
  return new WirepactError(code, message, issues === undefined ? {} : { issues });
}

function isIssue(issue: Partial<Issue> | null): issue is Issue {
  return typeof issue?.path === "string" && typeof issue.message === "string";
}

/** A body is past the limit of the end that would read it. */
export function tooLarge(what: "input" | "output", body: Body, maxBytes: number): WireError {
  const reader = what === "input" ? "server" : "client";
  const message = `The ${what} takes ${byteLengthOf(body)} bytes, and the ${reader}'s maxMessageBytes is ${maxBytes}.`;
  return { code: "too_large", message };
}
