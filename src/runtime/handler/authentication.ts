import { WirepactError } from "../../contract/errors.ts";
import { isForCaller, Refusal } from "../../contract/refusals.ts";
import type { Logger } from "../../flow/logger.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import type { ServeSettings } from "../serve/types.ts";
import type { Context } from "./context.ts";

/** Sets `ctx.auth`, or throws a refusal. `name` is the operation's or the event's. */
export type Guard = (name: string, ctx: Context) => MaybePromise<void>;

export function guardOf(authenticate: ServeSettings["authenticate"], logger: Logger): Guard {
  if (authenticate === undefined) return () => {};
  if (typeof authenticate !== "function") {
    throw new WirepactError("invalid_config", "authenticate must be a function of the request.");
  }
  return (operation, ctx) => {
    const auth = recover(
      () => authenticate({ headers: ctx.headers, operation }),
      (error) => {
        if (isForCaller(error)) throw error;
        // The error's message may quote the credentials.
        const { name, code } = (error ?? {}) as Partial<NodeJS.ErrnoException>;
        logger.info({ operation, errorName: name, errorCode: code }, "authenticate threw, so the sender was refused.");
      },
    );
    return andThen(auth, (identity) => {
      if (!identity && identity !== 0) throw new Refusal("unauthenticated", `"${operation}" needs valid credentials.`);
      ctx.auth = identity;
    });
  };
}
