import { isWirepactError } from "../../contract/errors.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import type { Traced } from "./instruments.ts";

export function errorTypeOf(error: unknown): string {
  return isWirepactError(error) ? error.code : "_OTHER";
}

/** Runs work in a span, and ends the span with it. Work that is synchronous stays so. */
export function spanning<T>(
  traced: Traced,
  work: () => MaybePromise<T>,
  failureIn?: (result: T) => string | undefined,
): MaybePromise<T> {
  const fail = (error: unknown): never => {
    traced.end(errorTypeOf(error));
    throw error;
  };
  return andThen(
    recover(() => traced.within(work), fail),
    (result) => {
      traced.end(failureIn?.(result));
      return result;
    },
  );
}
