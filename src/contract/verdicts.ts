import { messageOf } from "./errors.ts";
import { brand } from "./kinds.ts";
import { wholeNumber } from "./numbers.ts";

/** A handler's failure, together with what should happen to the message next. */
export class Verdict extends Error {
  override readonly name = "Verdict";
  /** How long to wait before the next attempt; `undefined` means that there is none. */
  readonly retryAfterMs: number | undefined;
  /** The message is only put off, and spends no attempt. */
  readonly isSnooze: boolean;
  /** Of a snooze: it ends as soon as there is a subscriber that knows this version of the event. */
  declare readonly awaitsVersion?: number;

  constructor(message: string, retryAfterMs: number | undefined, cause: unknown, isSnooze = false) {
    super(message, { cause });
    this.retryAfterMs = retryAfterMs;
    this.isSnooze = isSnooze;
  }
}

export const isVerdict = brand("Verdict", Verdict);

/** Throw this from an event handler to make the message a dead letter now, with no more attempts. */
export function permanent(error: unknown): Error {
  return new Verdict(messageOf(error), undefined, error);
}

/** Throw this from an event handler to choose the wait before the next attempt. It spends an attempt. */
export function retryAfter(ms: number, error?: unknown): Error {
  const delayMs = wholeNumber("retryAfter(ms)", Math.ceil(ms), { min: 0, code: "invalid_argument" });
  const message = error === undefined ? `The handler asked for a retry after ${delayMs} ms.` : messageOf(error);
  return new Verdict(message, delayMs, error);
}

/** Throw this from an event handler to run the message again after a wait. It spends no attempt. */
export function snooze(ms: number): Error {
  const given = typeof ms === "number" && ms >= 0 ? Math.ceil(ms) : ms;
  // No attempt bounds snoozes, so even the shortest lets the clock move.
  const delayMs = Math.max(1, wholeNumber("snooze(ms)", given, { min: 0, code: "invalid_argument" }));
  return new Verdict(`The handler snoozed it for ${delayMs} ms.`, delayMs, undefined, true);
}
