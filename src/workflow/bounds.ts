import { type ErrorCode, quote, WirepactError } from "../contract/errors.ts";
import { isPartitionKey } from "../transports/port/message.ts";

export const bounds = {
  /** Of a run's id, and of a step's name. */
  nameLength: 200,
  steps: 10_000,
  resultBytes: 1024 * 1024,
  /** Of all the results of a run, which each of its turns reads. */
  runBytes: 16 * 1024 * 1024,
  /** How long the function may await something that is not a step. */
  stalledMs: 5 * 60_000,
} as const;

export function isName(name: unknown): name is string {
  return isPartitionKey(name) && name !== "" && name.length <= bounds.nameLength;
}

export const nameRule = `1 to ${bounds.nameLength} characters with no NUL or lone surrogate`;

export function runIdFrom(given: unknown, subject: string, code: ErrorCode): string {
  const id = typeof given === "bigint" || Number.isFinite(given) ? String(given) : given;
  if (isName(id)) return id;
  throw new WirepactError(code, `${subject} ${quote(given)}, which is no run's id. Give a number, or ${nameRule}.`);
}
