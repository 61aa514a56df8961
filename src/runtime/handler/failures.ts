import { causesOf, hasCode, isWirepactError, messageOf, WirepactError } from "../../contract/errors.ts";
import { isAnyError } from "../../contract/kinds.ts";
import { isForCaller, Refusal } from "../../contract/refusals.ts";
import { isVerdict, permanent } from "../../contract/verdicts.ts";
import type { Failure } from "../../transports/port/consumer.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { toWireError } from "../../transports/port/wire-error.ts";

/** What a handler's error means for its message. */
export function failureOf(error: unknown, isUncertain: boolean): Failure {
  const verdict = isVerdict(error) ? error : undefined;
  const cause = verdict?.cause ?? error;
  const hasEnded = hasCode(error, "transaction_ended");
  return {
    kind: "failed",
    reason: messageOf(error),
    cause: causesOf(error),
    isUncertain: isUncertain || hasEnded,
    // After either of these, each further attempt would let more writes escape their transaction.
    isPermanent:
      verdict === undefined ? hasEnded || hasCode(error, "async_callback") : verdict.retryAfterMs === undefined,
    retryAfterMs: verdict?.retryAfterMs,
    isSnooze: verdict?.isSnooze,
    awaitsVersion: verdict?.awaitsVersion,
    refusal: isForCaller(cause) ? toWireError(cause) : undefined,
  };
}

/** A handler that returns `snooze()` or its like, rather than throwing it, has not handled its message. */
export function heed(result: unknown): unknown {
  if (isVerdict(result)) throw result;
  return result;
}

/** A handler's error as it counts on a transport. Where nothing comes again, a snooze is a mistake. */
export function errorOn({ name, semantics }: Transport, error: unknown): unknown {
  if (semantics.delivery !== "at-most-once" || !isVerdict(error) || !error.isSnooze) return error;
  const message =
    `The handler threw snooze(), but ${name} delivers at most once, so the message cannot run again. ` +
    "Wait in the handler, or use an at-least-once transport.";
  return permanent(new WirepactError("invalid_config", message));
}

/** An error from decoding or parsing a message is about the sender's own input, so the sender may see it. */
export function refusalOfInput(error: unknown): unknown {
  const isInputError = (["malformed", "too_large", "invalid_data", "invalid_argument"] as const).some((code) =>
    hasCode(error, code),
  );
  if (!isInputError) return error;
  const { code, message, issues } = error as WirepactError;
  return new Refusal(code, message, issues === undefined ? {} : { issues });
}

export function refuseInput(error: unknown): never {
  throw refusalOfInput(error);
}

/** An error as it may be logged. Some schema libraries quote the value in their messages, so only paths are kept. */
export function loggable(error: unknown, depth = 10): unknown {
  if (isWirepactError(error) && error.issues !== undefined) {
    const paths = error.issues.map(({ path }) => JSON.stringify(path));
    return new WirepactError(error.code, `A value is invalid at ${paths.join(", ")}.`);
  }
  if (isWirepactError(error) && error.data !== undefined) {
    // A declared error's data is a payload, and loggers such as pino write every member.
    return Object.assign(new WirepactError(error.code, error.message), { stack: error.stack });
  }
  if (!isAnyError(error) || error.cause === undefined || depth === 0) return error;
  const cause = loggable(error.cause, depth - 1);
  if (isVerdict(error)) return cause;
  if (cause === error.cause) return error;
  const { name, message, stack, code } = error as NodeJS.ErrnoException;
  return Object.assign(new Error(message, { cause }), { name, stack, code });
}
