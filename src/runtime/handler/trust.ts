import { WirepactError } from "../../contract/errors.ts";
import { isAsyncFunction } from "../../flow/maybe.ts";
import { type Headers, headerNames } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { Checks } from "../app/checks.ts";
import type { Host } from "../app/host.ts";
import type { Context } from "./context.ts";

export type TrustContext<Auth = unknown> = boolean | ((auth: Auth) => boolean);

/**
 * Whether one registration believes its senders' context values. Anyone who can reach a REST or gRPC server can send
 * them, so a handler's run starts without the header, and gets it only once its sender is known to be trusted.
 */
export class Trust {
  readonly #choice: TrustContext;
  readonly #host: Host;
  readonly #via: Transport;
  #hasDropped = false;

  constructor(choice: TrustContext | undefined, host: Host, via: Transport, checks: Checks) {
    if (isAsyncFunction(choice) || !["undefined", "boolean", "function"].includes(typeof choice)) {
      const message = "trustContext must be true, false, or a function of auth that returns one and is not async.";
      throw new WirepactError("invalid_config", message);
    }
    const isReachable = via.semantics.nativeRequestReply;
    checks.refuse(
      isReachable && choice === undefined && host.contextKeys.length > 0,
      `The app declares context, and any caller of ${via.name} can send values for it.`,
      "Set trustContext: false to ignore them, true if only your own services can call, or (auth) => boolean.",
    );
    this.#choice = isReachable ? (choice ?? false) : true;
    this.#host = host;
    this.#via = via;
  }

  /** The headers that a run starts with. */
  screen(headers: Headers): Headers {
    if (this.#choice === true || headers[headerNames.values] === undefined) return headers;
    const { [headerNames.values]: _, ...others } = headers;
    return others;
  }

  /** Once `ctx.auth` is known, gives back to a trusted sender's run what `screen` took from it. */
  decide(name: string, ctx: Context, sent: Headers): void {
    if (ctx.headers === sent) return;
    const choice = this.#choice;
    if (typeof choice === "function" && choice(ctx.auth) === true) ctx.believe(sent);
    else if (!this.#hasDropped) {
      this.#hasDropped = true;
      this.#host.logger.info(
        { operation: name, via: this.#via.name },
        "A caller's context values were ignored. If they should count, declare them in context and set trustContext.",
      );
    }
  }
}
