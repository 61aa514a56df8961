import type { Event, Fault, FaultEvent } from "../../contract/event.ts";
import type { Isolation, RetryPolicy } from "../../transports/port/consumer.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type {
  FacetCheck,
  HasTransactions,
  IsSync,
  PartitionKeyOption,
  Refused,
  RequireOption,
  TxOf,
} from "../app/demands.ts";
import type { HandlerContext } from "../handler/context.ts";
import type { Middleware } from "../handler/middleware.ts";
import type { ServeSettings } from "../serve/types.ts";
import type { Limit } from "./limits.ts";

export interface TransactionalContext<Tx, Key extends string = string> extends HandlerContext<Key> {
  /** Writes through this commit together with the message's settlement. */
  readonly tx: Tx;
}

export type Subscribable = Event | FaultEvent;

export type DataOf<E extends Subscribable> =
  E extends FaultEvent<infer Data> ? Fault<Data> : E extends Event<unknown, infer Data> ? Data : never;

export type FaultCheck<E extends Subscribable, T> = [E] extends [FaultEvent]
  ? T extends HasTransactions
    ? { readonly group: string }
    : { readonly via: Refused<"Only durable() carries faults."> }
  : unknown;

/** Any value but a promise. */
export type NotPromise<Result> =
  Result extends PromiseLike<unknown>
    ? Refused<"A SQLite transaction is synchronous: writes after an await would escape it.">
    : Result;

export type EventHandler<E extends Subscribable, T, Transactional, Key extends string, Result> = [
  Transactional,
] extends [true]
  ? (
      data: DataOf<E>,
      ctx: TransactionalContext<TxOf<T>, Key>,
    ) => IsSync<T> extends true ? Result & NotPromise<Result> : unknown
  : (data: DataOf<E>, ctx: HandlerContext<Key>) => unknown;

export type SubscribeOptions<
  T extends Transport,
  Keyed extends boolean,
  Transactional extends boolean,
  Auth = unknown,
  Data = unknown,
> = {
  readonly via: T;
  /** Subscribers of one app that name the same group compete. Without one, this subscriber gets its own copy. */
  readonly group?: T["semantics"]["competing"] extends false ? Refused<"This transport has no groups."> : string;
  /** Runs the handler in a transaction of the store, given as `ctx.tx`, so that its effects there happen once. */
  readonly transactional?: T extends HasTransactions
    ? Transactional
    : false | Refused<"Only durable() has transactions.">;
  /** Of a transactional handler's transaction. Default: the database's. */
  readonly isolation?: [Transactional] extends [false] ? Refused<"isolation needs transactional: true."> : Isolation;
  /** How many messages this process handles at once. The default is the transport's. */
  readonly concurrency?: number;
  /** Bounds how many handlers run at once, or start in a time, across all replicas. */
  readonly limit?: T extends HasTransactions
    ? Limit<Data> | readonly Limit<Data>[]
    : Refused<"Only durable() has limits.">;
  /** After this long an attempt fails and `ctx.signal` aborts. Waiting for a transaction does not count. Default: 5 minutes. */
  readonly timeoutMs?: number;
  /** Default: 20 attempts, with waits that double from 1 s to 6 minutes. */
  readonly retry?: T["semantics"]["delivery"] extends "at-most-once"
    ? Refused<"An at-most-once transport never redelivers.">
    : Partial<RetryPolicy>;
  /** As for `serve`, with the event's name as `operation`. A refusal fails the attempt. */
  readonly authenticate?: ServeSettings<Auth>["authenticate"];
  /** As for `serve`: whether the context values of an event that is posted over REST are believed. */
  readonly trustContext?: ServeSettings<Auth>["trustContext"];
  /** Runs inside the app's middleware. */
  readonly middleware?: readonly Middleware[];
} & FacetCheck<T, "subscribe"> &
  RequireOption<T, Keyed> &
  PartitionKeyOption<T, Keyed> &
  ([Transactional] extends [true]
    ? { readonly group: string }
    : { readonly group: string } | { readonly limit?: undefined });
