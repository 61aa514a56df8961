import type { AnyService, OperationsOf } from "../../contract/service.ts";
import type { Facets, Transactions, Transport } from "../../transports/port/transport.ts";

/* The start-up checks that the type checker can make too. Where a type is too wide to tell, it allows. */

/** No value has this type, so the compiler's error shows the text. */
export interface Refused<Why extends string> {
  readonly error: Why;
}

export type FacetCheck<T extends Transport, Verb extends keyof Facets> = [T["facets"][Verb]] extends [false]
  ? { readonly via: Refused<`This transport cannot be used with ${Verb}().`> }
  : unknown;

/** `Keyed` is true, false, or both for a service that has operations of each kind. */
export interface RequireOption<T extends Transport, Keyed extends boolean> {
  /** What this registration depends on. The app does not start on a transport that gives anything else. */
  readonly require?: {
    readonly delivery?: T["semantics"]["delivery"];
    readonly durability?: T["semantics"]["durability"];
    readonly ordering?: [Keyed] extends [false]
      ? Exclude<T["semantics"]["ordering"], "per-partition"> | Refused<"Per-partition ordering needs a partitionKey.">
      : T["semantics"]["ordering"];
  };
}

/** `T` may be a union, and one member without partitions is enough. */
type HasPartitions<T extends Transport> = [Extract<T["semantics"], { partitioning: false }>] extends [never]
  ? true
  : false;

export type PartitionKeyOption<T extends Transport, Keyed extends boolean> = [Keyed, HasPartitions<T>] extends [
  true,
  false,
]
  ? { /** This transport has no partitions, so the key keeps no order on it. */ readonly ignorePartitionKey: true }
  : { readonly ignorePartitionKey?: boolean };

export type HasTransactions = { readonly transactions: Transactions };

export type TxOf<T> = T extends { readonly transactions: Transactions<infer Tx> } ? Tx : never;

export type IsSync<T> = T extends { readonly transactions: Transactions<unknown, true> } ? true : false;

type AnyOperationOf<S extends AnyService> = OperationsOf<S>[keyof OperationsOf<S>];

/** The options and compile errors that a service's server and its client share. `T` may be a union. */
export type ServiceDemands<
  S extends AnyService,
  T extends Transport,
  Verb extends "serve" | "client",
> = (false extends (T extends unknown ? ([T["facets"][Verb]] extends [false] ? false : true) : never)
  ? { readonly via: Refused<`This transport cannot be used with ${Verb}().`> }
  : "stream" extends AnyOperationOf<S>["kind"]
    ? [Extract<T["semantics"], { nativeStreaming: false; pubSub: false }>] extends [never]
      ? unknown
      : {
          readonly via: Refused<"This service has a stream, and this transport carries none. On REST, set streams: true.">;
        }
    : unknown) &
  RequireOption<T, false extends AnyOperationOf<S>["keyed"] ? false : true> &
  PartitionKeyOption<T, true extends AnyOperationOf<S>["keyed"] ? true : false>;
