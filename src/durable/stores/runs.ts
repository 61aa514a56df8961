import type { Encoded, Ending, ListedRun, RunState, StepRecord } from "../ports/runs.ts";

/* How both stores keep runs. What no query tests is one JSON text, beside the bytes of a result. */

export const runUpkeep = {
  batch: 200,
  /** How long a failed run whose dead letter is still there is kept before the next look. */
  reprieveMs: 60 * 60_000,
} as const;

/** Members are named one by one, which is several times quicker than a spread. This type sees that none is left out. */
type Facts<Whole> = Record<Exclude<keyof Whole, "result"> | "contentType", unknown>;

export function stepFactsOf(step: StepRecord): string {
  const { name, kind, state, number, position, after, attempts, startedAt, endedAt, wakeAt, event, error } = step;
  const contentType = step.result?.contentType;
  const facts = {
    name,
    kind,
    state,
    number,
    position,
    after,
    isBehind: step.isBehind,
    attempts,
    startedAt,
    endedAt,
    wakeAt,
    event,
    error,
    contentType,
  };
  return JSON.stringify(facts satisfies Facts<StepRecord>);
}

export function endingFactsOf({ state, error, clears, keepMs, result }: Ending): string {
  return JSON.stringify({ state, error, clears, keepMs, contentType: result?.contentType } satisfies Facts<Ending>);
}

export function fromFacts<Whole extends { readonly result?: Encoded | undefined }>(
  text: string,
  body: Uint8Array | null,
): Whole {
  const { contentType, ...facts } = JSON.parse(text);
  // A driver may give an empty body as NULL.
  return contentType === undefined ? facts : { ...facts, result: { contentType, body: body ?? new Uint8Array() } };
}

export const byNumber = (one: StepRecord, other: StepRecord): number => one.number - other.number;

export const runColumns =
  "seq, workflow, id, state, is_cancel_requested, message_id, started_at, ended_at, wake_at, awaiting, ending";

type Listed = [unknown, string, string, RunState, unknown, string, unknown, unknown, unknown, string, string | null];

/** PostgreSQL gives numbers and booleans as text. */
export function toListedRun(values: readonly unknown[]): ListedRun {
  const [seq, workflow, id, state, isCancelled, messageId, startedAt, endedAt, wakeAt, awaiting, ending] =
    values as Listed;
  return {
    ...{ seq: Number(seq), workflow, id, state, messageId, startedAt: Number(startedAt) },
    isCancelRequested: isCancelled === 1 || isCancelled === "t",
    endedAt: endedAt === null ? undefined : Number(endedAt),
    wakeAt: state !== "waiting" || wakeAt === null ? undefined : Number(wakeAt),
    awaiting: state === "waiting" ? JSON.parse(awaiting) : [],
    error: ending === null ? undefined : JSON.parse(ending).error,
  };
}
