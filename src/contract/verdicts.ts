import { messageOf } from "./errors.ts";
import { brand } from "./kinds.ts";
import { wholeNumber } from "./numbers.ts";

/** A handler's failure, together with what should happen to the message next. */
export class Verdict extends Error {
  override readonly name = "Verdict";
  /** How long to wait before the next attempt; `undefined` means that there is none. */
  readonly retryAfterMs: number | undefined;

  constructor(message: string, retryAfterMs: number | undefined, cause: unknown) {
    super(message, { cause });
    this.retryAfterMs = retryAfterMs;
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
