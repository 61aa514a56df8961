import { WirepactError } from "../../contract/errors.ts";
import type { PartitionKey } from "../../contract/event.ts";
import { isPartitionKey, limits } from "../../transports/port/message.ts";

/** The key of a value as text, or `undefined` where the contract has no `partitionKey`. */
export function keyOf(
  contract: { partitionKey?(data: unknown): PartitionKey },
  data: unknown,
  subject: string,
): string | undefined {
  if (contract.partitionKey === undefined) return undefined;
  const given = contract.partitionKey(data);
  const key = typeof given === "bigint" || Number.isFinite(given) ? String(given) : given;
  if (isPartitionKey(key)) return key;
  throw new WirepactError(
    "invalid_data",
    `${subject} has no usable partition key. partitionKey must return a number, or a string of at most ` +
      `${limits.keyLength} characters with no NUL or lone surrogate.`,
  );
}
