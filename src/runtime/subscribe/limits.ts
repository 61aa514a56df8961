import { createHash } from "node:crypto";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { andThen, isThenable, type MaybePromise } from "../../flow/maybe.ts";
import type { LimitRule, Limits } from "../../transports/port/limits.ts";
import type { Message } from "../../transports/port/message.ts";

export interface Rate {
  readonly count: number;
  readonly perMs: number;
}

/** A bound on a group's handlers, across all replicas. */
export type Limit<Data = unknown> = (
  | { readonly concurrency: number; readonly rate?: Rate }
  | { readonly rate: Rate; readonly concurrency?: number }
) & {
  /** Gives each value a limit of its own. It must depend only on the data. */
  readonly by?: (data: Data) => string | number | bigint;
};

type By = Limit["by"];

const maxCount = 1_000_000_000;
const maxPerMs = 366 * 24 * 60 * 60 * 1000;
/** A longer value is stored as its hash. */
const maxValueLength = 100;

const hashOf = (text: string): string => createHash("sha256").update(text).digest("base64url").slice(0, 22);

/** Checks the `limit` option. `parse` gives a message's data, as its handler would get it. */
export function limitsOf(
  subject: string,
  given: Limit | readonly Limit[] | undefined,
  parse: (message: Message) => MaybePromise<unknown>,
): Limits | undefined {
  const rules: LimitRule[] = [];
  const bys: By[] = [];
  function add(count: number, perMs: number, by: By): void {
    const like = rules.filter((rule) => rule.perMs === perMs && rule.hasBy === (by !== undefined));
    if (by === undefined && like.length > 0) {
      const kind = perMs === 0 ? "of concurrency" : `with a perMs of ${perMs}`;
      throw new WirepactError("invalid_config", `${subject} has two limits ${kind} and no by. Keep the lower one.`);
    }
    rules.push({ name: `${perMs}:${by ? like.length + 1 : 0}`, count, perMs, hasBy: by !== undefined });
    bys.push(by);
  }
  for (const limit of given === undefined ? [] : [given].flat()) {
    checkOptions(`The limit of ${subject}`, limit, { concurrency: true, rate: { count: true, perMs: true }, by: true });
    const { concurrency, rate, by } = (limit ?? {}) as Partial<Limit>;
    if (concurrency === undefined && rate === undefined) {
      throw new WirepactError("invalid_config", `A limit of ${subject} needs concurrency, or rate: { count, perMs }.`);
    }
    if (by !== undefined && typeof by !== "function") {
      throw new WirepactError("invalid_config", "limit.by must be a function, such as (data) => data.tenant.");
    }
    if (concurrency !== undefined) add(wholeNumber("limit.concurrency", concurrency, { max: maxCount }), 0, by);
    if (rate === undefined) continue;
    const count = wholeNumber("limit.rate.count", rate?.count, { max: maxCount });
    add(count, wholeNumber("limit.rate.perMs", rate.perMs, { max: maxPerMs }), by);
  }
  if (rules.length === 0) return undefined;
  const names = rules.map(({ name }) => name);
  const bucketsFor = (data: unknown): string[] =>
    bys.map((by, index) => (by ? `${names[index]}:${valueFor(by, data)}` : (names[index] as string)));
  return {
    rules,
    signature: hashOf(JSON.stringify([rules, bys.map(String)])),
    bucketsOf: bys.some(Boolean) ? (read) => andThen(parse(read()), bucketsFor) : () => names,
  };
}

/** JSON escapes line breaks, and whatever else a store's text cannot hold. */
function valueFor(by: NonNullable<By>, data: unknown): string {
  let value: unknown;
  try {
    value = by(data);
  } catch (cause) {
    const message = `limit.by threw, so the handler was not run. Make it return a value for every message: ${messageOf(cause)}`;
    throw new WirepactError("invalid_config", message, { cause });
  }
  if (typeof value === "string" || typeof value === "bigint" || Number.isFinite(value)) {
    const text = JSON.stringify(String(value));
    return text.length > maxValueLength ? hashOf(text) : text;
  }
  if (isThenable(value)) value.then(undefined, () => {});
  const isPlain = value === undefined || value === null || typeof value === "number";
  const what = isThenable(value) ? "a promise" : isPlain ? String(value) : `a value of type ${typeof value}`;
  throw new WirepactError(
    "invalid_config",
    `limit.by gave ${what}, so the handler was not run. Make it return a string or a finite number for every message.`,
  );
}
