import { causesOf, type ErrorCode, messageOf, quote, WirepactError } from "../contract/errors.ts";
import { isAnyError } from "../contract/kinds.ts";
import { isVerdict } from "../contract/verdicts.ts";
import type { Logger } from "../flow/logger.ts";
import { loggable } from "../runtime/handler/failures.ts";
import type { RunKey, StoredError } from "../transports/port/runs.ts";

const maxTextLength = 2000;

export const cancelledError: StoredError = {
  name: "WirepactError",
  message: "The run was cancelled.",
  code: "cancelled",
};

export function storedFormOf(thrown: unknown): StoredError {
  const error = isVerdict(thrown) ? (thrown.cause ?? thrown) : thrown;
  const { name = "Error", code } = isAnyError(error) ? (error as Error & { code?: unknown }) : {};
  const cause = causesOf(error);
  return {
    name: String(name).slice(0, maxTextLength),
    message: messageOf(error).slice(0, maxTextLength),
    ...(typeof code === "string" && { code: code.slice(0, maxTextLength) }),
    ...(Number.isFinite(code) && { code: code as number }),
    ...(cause !== undefined && { cause: cause.slice(0, maxTextLength) }),
  };
}

export function errorFrom({ name, message, code, cause }: StoredError): Error {
  if (name === "WirepactError" && typeof code === "string") return new WirepactError(code, message, { cause });
  return Object.assign(
    new Error(message, cause === undefined ? {} : { cause }),
    { name },
    code !== undefined && { code },
  );
}

/** A mistake in the workflow's code. It fails the run, and no `catch` sees it. */
export function misuse(step: unknown, fault: string, code: ErrorCode = "invalid_argument"): WirepactError {
  return new WirepactError(code, `Step ${quote(step)} ${fault}`);
}

export function logFailedRun(logger: Logger, { workflow, id }: RunKey, cause: unknown): void {
  const fields = { workflow, runId: id, err: loggable(cause) };
  logger.error(fields, "A run failed, and its start became a dead letter. Replay that to go on with the run.");
}
