import type { KnownOptions } from "../../contract/options.ts";
import type { InputOf, OutputOf } from "../../contract/schema.ts";
import type { AnyService, Operation, OperationsOf } from "../../contract/service.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import { knownRetry, type RetryPolicy } from "../../transports/port/consumer.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { ServiceDemands } from "../app/demands.ts";
import type { Middleware } from "../handler/middleware.ts";

export const defaultTimeoutMs = 30_000;

export interface CallOptions {
  /** For a call, in place of the client's, retries included. For a stream, a limit on all of it; default: none. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  /** Added to the client's. */
  readonly headers?: Headers;
}

export const knownCallOptions: KnownOptions<CallOptions> = { timeoutMs: true, signal: true, headers: true };

/** One method for each operation. A stream's request is sent when its first item is asked for. */
export type Client<S extends AnyService> = {
  readonly [Name in keyof OperationsOf<S>]: OperationsOf<S>[Name] extends infer Op extends Operation
    ? (
        ...request: undefined extends InputOf<Op["input"]>
          ? [input?: InputOf<Op["input"]>, options?: CallOptions]
          : [input: InputOf<Op["input"]>, options?: CallOptions]
      ) => Op["kind"] extends "stream" ? AsyncIterableIterator<OutputOf<Op["output"]>> : Promise<OutputOf<Op["output"]>>
    : never;
};

export interface ClientSettings {
  /** How long a call may take, and how long a stream may take to open. Default: 30 s. */
  readonly timeoutMs?: number;
  /** For idempotent calls that fail with `unavailable`. Default: 3 attempts, with waits that double from 100 ms. */
  readonly retry?: Partial<RetryPolicy> | false;
  /** Sent with every request. A function is asked once for each call. */
  readonly headers?: Headers | (() => MaybePromise<Headers>);
  /** Runs inside the app's middleware, and outside retries. */
  readonly middleware?: readonly Middleware[];
}

export const knownClientSettings: KnownOptions<ClientSettings> = {
  timeoutMs: true,
  retry: knownRetry,
  headers: true,
  middleware: true,
};

export type ClientOptions<S extends AnyService, T extends Transport> = { readonly via: T } & ClientSettings &
  ServiceDemands<S, T, "client">;
