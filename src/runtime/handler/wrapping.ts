import { type MaybePromise, started } from "../../flow/maybe.ts";
import type { Context } from "./context.ts";
import { type HandlerInvocation, type Middleware, through } from "./middleware.ts";
import { currentScope, type Scope, scopes } from "./scope.ts";

/** Runs a handler inside middleware, which may change the context, or lose it by calling `next` from its own queue. */
export function wrapHandler(
  middleware: readonly Middleware[],
  facts: Omit<HandlerInvocation, "side" | "messageId" | "headers" | "attempt">,
  { messageId, headers, attempt }: Context,
  scope: Scope,
  handle: () => MaybePromise<unknown>,
): Promise<unknown> {
  return through(middleware, { side: "handler", messageId, headers, attempt, ...facts }, () =>
    scopes.run(scope.isRootOf(currentScope()) ? currentScope() : scope, () => started(handle())),
  );
}
