import { json } from "../../codec/json.ts";
import { isAnyError } from "../../contract/kinds.ts";
import { isForCaller } from "../../contract/refusals.ts";
import { parse } from "../../contract/schema.ts";
import type { Operation } from "../../contract/service.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { Logger } from "../../flow/logger.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import type { Reply } from "../../transports/port/calls.ts";
import { internalError, toWireError } from "../../transports/port/wire-error.ts";
import type { Encoding } from "../handler/encoding.ts";
import { loggable } from "../handler/failures.ts";

interface FailedRequest {
  readonly operation: Operation;
  readonly messageId: string;
  readonly cancellation: Cancellation;
  readonly encoding: Encoding;
  readonly logger: Logger;
}

/** Only a refusal reaches the caller, and a declared error's data is parsed like any other output. */
export function errorReply(error: unknown, failed: FailedRequest): MaybePromise<Reply> {
  const { operation, messageId, cancellation, encoding, logger } = failed;
  const { fullName, errors } = operation;
  const mask = (cause: unknown): Reply => {
    const level = cancellation.isCancelled && isAbort(cause, cancellation.reason) ? "debug" : "error";
    logger[level]({ operation: fullName, messageId, err: loggable(cause) }, "A handler failed.");
    return { error: internalError };
  };
  if (!isForCaller(error) || (error.declaredBy ?? fullName) !== fullName) return mask(error);
  const schema = error.declaredBy === undefined ? undefined : errors[error.code];
  if (schema === undefined) return { error: toWireError(error) };
  const subject = `The data of error "${error.code}"`;
  return recover(
    () =>
      andThen(parse(schema, error.data, subject), (data): Reply => {
        const declared = { ...toWireError(error), data };
        // An error travels as JSON, whatever the app's codec is.
        encoding.encode(declared, subject, json);
        return { error: declared };
      }),
    mask,
  );
}

/** A handler that ends by obeying its signal has not failed. */
function isAbort(error: unknown, reason: unknown): boolean {
  return error === reason || (isAnyError(error) && error.cause === reason);
}
