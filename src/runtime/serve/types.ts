import type { WirepactError } from "../../contract/errors.ts";
import type { InputOf, OutputOf } from "../../contract/schema.ts";
import type { AnyService, Operation, OperationsOf } from "../../contract/service.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { ServiceDemands } from "../app/demands.ts";
import type { HandlerContext } from "../handler/context.ts";
import type { Middleware } from "../handler/middleware.ts";
import type { TrustContext } from "../handler/trust.ts";

export interface CallContext<Op extends Operation = Operation, Auth = unknown, Key extends string = string>
  extends HandlerContext<Key> {
  /** What `authenticate` returned. It never travels. */
  readonly auth: Auth;
  /** Makes one of the operation's declared errors, to be thrown. */
  error<Code extends keyof Op["errors"] & string>(
    code: Code,
    ...data: undefined extends InputOf<Op["errors"][Code]>
      ? [data?: InputOf<Op["errors"][Code]>]
      : [data: InputOf<Op["errors"][Code]>]
  ): WirepactError;
}

type Items<Item> = AsyncIterable<Item> | Iterable<Item>;

export type Handlers<S extends AnyService, Auth = unknown, Key extends string = never> = {
  readonly [Name in keyof OperationsOf<S>]: OperationsOf<S>[Name] extends infer Op extends Operation
    ? (
        input: OutputOf<Op["input"]>,
        ctx: CallContext<Op, Auth, Key>,
      ) => MaybePromise<Op["kind"] extends "stream" ? Items<InputOf<Op["output"]>> : InputOf<Op["output"]>>
    : never;
};

/** What `authenticate` is given. The body has not been decoded yet. */
export interface AuthRequest {
  readonly headers: Headers;
  /** Such as "orders.place". */
  readonly operation: string;
}

export interface ServeSettings<Auth = unknown> {
  /**
   * Gives `ctx.auth`. If it throws, or returns nothing or false, the caller gets `unauthenticated`. Annotate its
   * parameter as `AuthRequest`: TypeScript types the handlers first, and otherwise leaves `ctx.auth` unknown.
   */
  readonly authenticate?: (request: AuthRequest) => MaybePromise<Auth | undefined | null | false>;
  /**
   * Whether the context values that a REST or gRPC caller sends are believed: always, never, or by what `authenticate`
   * returned. An app that declares `context` must choose for each registration that REST or gRPC serves.
   */
  readonly trustContext?: TrustContext<NoInfer<Auth>> | undefined;
  /** The longest that a call may run. Default: the caller's deadline, or 30 s if it gave none. Streams have no limit. */
  readonly timeoutMs?: number;
  /** How many calls run at once. A transport with a queue holds the rest (default 256); others refuse them (10,000). */
  readonly concurrency?: number;
  /** How many streams may be open at once. Default: 10,000. */
  readonly maxStreams?: number;
  /** Runs inside the app's middleware. */
  readonly middleware?: readonly Middleware[];
}

export type ServeOptions<S extends AnyService, Via extends Transport | readonly Transport[], Auth> = {
  /** One transport, or several at once. */
  readonly via: Via;
} & ServeSettings<Auth> &
  // Handlers whose type names an identity need something to give it.
  (unknown extends NoInfer<Auth> ? object : { readonly authenticate: unknown }) &
  ServiceDemands<S, Via extends readonly Transport[] ? Via[number] : Via, "serve">;
