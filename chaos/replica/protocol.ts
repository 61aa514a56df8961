import type { AppName, LibraryName, StoreKind } from "../topology.ts";

export type StoreAddress = { readonly kind: StoreKind; readonly at: string };

export type RemoteAddress =
  | { readonly kind: "rabbitmq" | "kafka"; readonly at: string }
  | {
      readonly kind: "mesh";
      readonly key: string;
      readonly port: number;
      readonly advertise: string;
      readonly registry: { readonly kind: "local" | "postgres" | "consul"; readonly at: string };
    };

/** What may change while a replica runs. */
export interface Conditions {
  /** Orders a second from this process. */
  readonly rate: number;
  readonly skewMs: number;
}

export interface ReplicaSettings extends Conditions {
  readonly app: AppName;
  /** No two processes of a run share it. */
  readonly name: string;
  readonly seed: number;
  readonly store: StoreAddress;
  readonly library: LibraryName;
  /** The file in which the app's handlers note their misdeeds. */
  readonly journal: string;
  readonly remote: RemoteAddress;
  readonly dedupWindowMs: number | undefined;
}

export type Command = Conditions | "measure" | "stop";

export interface Usage {
  readonly heapBytes: number;
  /** Open files and sockets. */
  readonly descriptors: number;
  /** What keeps the event loop alive, timers included. */
  readonly handles: number;
}

export type Report = "ready" | Usage;

/** The exit code when `start()` rejects, as it does while the store is away. */
export const refusedToStart = 75;
