import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import type { ErrorCode } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import { hasMediaType } from "../../http/media-type.ts";
import { readWireError, type WireError } from "../port/wire-error.ts";

/* Errors as RFC 9457 problems. */

export const problemType = "application/problem+json";

const statuses = new Map<string, number>(
  Object.entries({
    invalid_argument: 400,
    invalid_data: 400,
    malformed: 400,
    unauthenticated: 401,
    permission_denied: 403,
    not_found: 404,
    conflict: 409,
    too_large: 413,
    cancelled: 499,
    internal: 500,
    not_running: 503,
    unavailable: 503,
    timeout: 504,
  } satisfies { [Code in ErrorCode]?: number }),
);

/** For an answer that some proxy or framework wrote. */
const foreignCodes: Readonly<Record<number, ErrorCode>> = {
  400: "malformed",
  401: "unauthenticated",
  403: "permission_denied",
  404: "not_found",
  405: "not_found",
  408: "timeout",
  409: "conflict",
  413: "too_large",
  415: "malformed",
  429: "unavailable",
  431: "too_large",
  502: "unavailable",
  503: "unavailable",
  504: "timeout",
};

export function statusOf({ code, declared }: WireError, operation?: Operation): number {
  if (!declared) return statuses.get(code) ?? 500;
  const chosen = operation && Object.hasOwn(operation.httpStatus, code) ? operation.httpStatus[code] : undefined;
  return chosen ?? statuses.get(code) ?? 422;
}

/** With the type "about:blank", the title is the status's own phrase. */
export function writeProblem(error: WireError, status: number, title: string | undefined): Body {
  const { code, message: detail, declared, data, issues } = error;
  return json.encode({ type: "about:blank", title, status, detail, code, declared, data, issues });
}

export function readProblem(status: number, contentType: string | undefined, body: Body): WireError {
  if (hasMediaType(contentType, problemType)) {
    try {
      const problem = json.decode(body) as Record<string, unknown>;
      const error = readWireError({ ...problem, message: problem.detail });
      if (error !== undefined && (error.declared || error.code === problem.code)) return error;
    } catch {
      // The status still says what happened.
    }
  }
  return {
    code: foreignCodes[status] ?? "internal",
    message: `The answer was HTTP ${status}, from something other than Wirepact. Check the client's url, and any proxy or body parser in front of the server.`,
  };
}
