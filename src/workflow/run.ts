import { messageOf, quote, WirepactError } from "../contract/errors.ts";
import type { Event } from "../contract/event.ts";
import { maxTimerMs, wholeNumber } from "../contract/numbers.ts";
import { checkOptions } from "../contract/options.ts";
import { isAsyncFunction } from "../flow/maybe.ts";
import { checkIsolation } from "../runtime/handler/transaction-scope.ts";
import { defaultRetry, knownRetry, retryPolicyOf } from "../transports/port/consumer.ts";
import type { StepKind } from "../transports/port/runs.ts";
import { isName, nameRule } from "./bounds.ts";
import type { Request, Work } from "./call.ts";
import { misuse } from "./errors.ts";
import type { Run, TransactionStepOptions, WaitOptions } from "./types.ts";

const defaultTimeoutMs = 5 * 60_000;
const knownStep = { retry: knownRetry, timeoutMs: true } as const;
const knownTransaction = { ...knownStep, isolation: true } as const;

interface Terms {
  readonly awaited: readonly string[];
  readonly isSync: boolean;
}

/** The function's `run`. It only checks arguments: `ask` is given a way to make the request, which throws a misuse. */
export function runOf(id: string, terms: Terms, ask: (request: () => Request) => Promise<unknown>): Run {
  const method = (kind: StepKind, read: (first: never, second: never) => Partial<Request>) => {
    return (name: unknown, first: never, second: never): Promise<unknown> =>
      ask(() => {
        if (!isName(name)) throw misuse(name, `has a name that is not usable. Give ${nameRule}.`);
        try {
          return { name, kind, ...read(first, second) };
        } catch (error) {
          throw misuse(name, `was called wrongly. ${messageOf(error)}`);
        }
      });
  };
  return {
    id,
    step: method("step", (run: Work["run"], options?: TransactionStepOptions) => {
      checkOptions<object>("run.step()", options, knownStep);
      return { work: workOf(run, options) };
    }),
    transaction: method("transaction", (run: Work["run"], options?: TransactionStepOptions) => {
      checkOptions("run.transaction()", options, knownTransaction);
      checkIsolation(options?.isolation, "invalid_argument");
      if (terms.isSync && isAsyncFunction(run)) {
        refuse(
          "Its callback is async, but this store's transactions are synchronous. Remove async, or use run.step().",
        );
      }
      return { work: workOf(run, options) };
    }),
    sleep: method("sleep", (ms: number) => ({ waitMs: waitOf("Its time", ms) })),
    waitFor: method("waitFor", (events: Event | readonly Event[], options?: WaitOptions) => {
      checkOptions("run.waitFor()", options, { timeoutMs: true });
      const waitMs = options?.timeoutMs === undefined ? undefined : waitOf("timeoutMs", options.timeoutMs);
      return { events: namesOf([events].flat(), terms.awaited), waitMs };
    }),
  } as Run;
}

function workOf(run: Work["run"], options: TransactionStepOptions | undefined): Work {
  if (typeof run !== "function")
    refuse("Give it a function, such as () => charge(order), and not that function's result.");
  return {
    run,
    retry: options?.retry === undefined ? defaultRetry : retryPolicyOf(options.retry, defaultRetry),
    timeoutMs: wholeNumber("timeoutMs", options?.timeoutMs ?? defaultTimeoutMs, { max: maxTimerMs }),
    isolation: options?.isolation,
  };
}

/** A time that is worked out from a date is negative in a replay after that date. */
function waitOf(subject: string, ms: number): number {
  return wholeNumber(subject, Number.isFinite(ms) ? Math.max(0, Math.ceil(ms)) : ms, { min: 0 });
}

function namesOf(events: readonly Event[], awaited: readonly string[]): string[] {
  if (events.length === 0 || events.some((event) => event?.kind !== "event"))
    refuse("Give it an event, or a list of them.");
  const stranger = events.find(({ name }) => !awaited.includes(name));
  if (stranger !== undefined) refuse(`Event ${quote(stranger.name)} is not in awaits. Add it there, with on().`);
  return events.map(({ name }) => name);
}

function refuse(message: string): never {
  throw new WirepactError("invalid_argument", message);
}
