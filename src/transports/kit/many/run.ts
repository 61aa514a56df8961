import type { Cancellation } from "../../../flow/cancellation.ts";
import type { Reading } from "../../port/batch.ts";
import { type Attempt, alreadyHandled, type Consumer, isSplit, type Outcome } from "../../port/consumer.ts";

export interface Member {
  readonly attempt: Attempt;
  /** Members with the same one, other than `undefined`, are in order. */
  readonly line: unknown;
}

/** The member is to run again, in its order and with no attempt spent. */
export interface Again {
  readonly kind: "again";
  /** Its batch failed, so its next has at most this many. */
  readonly cap?: number;
  /** That batch's handler was abandoned while it ran. */
  readonly isUncertain?: boolean;
}

export const again: Again = { kind: "again" };

/** Runs the handler once on the members that could be read. It never rejects. */
export type Run<M, Ending> = (attempt: Attempt, members: readonly M[]) => Promise<Ending>;

/*
 * Takes a batch through one run of its handler, and resolves to each member's fate.
 *
 * A member that cannot be read has that failure to itself, once it is the first of its line. Those behind it go again.
 * A failed batch is split by halving the cap of its members. The caller puts them back wherever its messages wait, so
 * the parts take their turns as any batch does.
 */
export async function runBatch<M extends Member, Ending extends { readonly kind: string }>(
  consumer: Consumer,
  members: readonly M[],
  cancellation: Cancellation,
  run: Run<M, Ending | Outcome>,
): Promise<(Ending | Outcome | Again)[]> {
  const { readings, fates } = await read(consumer, members);
  const ready = members.filter((_, index) => fates[index] === undefined);
  const [first] = ready;
  if (first === undefined || cancellation.isCancelled) return fates.map((fate) => fate ?? { kind: "interrupted" });
  const attempt: Attempt = {
    message: { ...first.attempt.message, headers: {} },
    number: first.attempt.number,
    cancellation,
    onStart(): void {
      for (const member of ready) member.attempt.onStart?.();
    },
    batch: readings.filter((_, index) => fates[index] === undefined),
  };
  const ending = await run(attempt, ready);
  const outcome = ending as Outcome;
  const shared =
    outcome.kind === "failed" && isSplit(outcome, attempt, consumer)
      ? { ...again, cap: Math.ceil(ready.length / 2), isUncertain: outcome.isUncertain }
      : ending;
  return fates.map((fate) => fate ?? shared);
}

async function read(
  consumer: Consumer,
  members: readonly Member[],
): Promise<{ readings: Reading[]; fates: (Outcome | Again | undefined)[] }> {
  const readings: Reading[] = [];
  const lines = new Set<unknown>();
  const areAhead = members.map(({ line }) => line !== undefined && lines.size === lines.add(line).size);
  const reads = members.map(({ attempt }, index) => {
    const onRead = (reading: Reading): void => {
      readings[index] = reading;
    };
    // A spread that adds members takes V8 ten times as long.
    return consumer.attempt(Object.assign({ isAhead: areAhead[index], onRead }, attempt));
  });
  if (reads.every((one) => one === alreadyHandled)) return { readings, fates: members.map(() => undefined) };
  const stopped = new Set<unknown>();
  const fates = (await Promise.all(reads)).map((outcome, index) => {
    const { line } = members[index] as Member;
    if (stopped.has(line)) return again;
    if (outcome.kind === "handled") return undefined;
    if (line !== undefined) stopped.add(line);
    return areAhead[index] ? again : outcome;
  });
  return { readings, fates };
}
