import type { AppName, LibraryName, StoreKind, Variant } from "../topology.ts";

export type StoreAddress = { readonly kind: StoreKind; readonly at: string };

export type RemoteAddress =
  | { readonly kind: "rabbitmq" | "kafka"; readonly nodes: readonly string[] }
  | {
      readonly kind: "mesh";
      readonly key: string;
      readonly port: number;
      readonly advertise: string;
      readonly registry: { readonly kind: "local" | "postgres" | "consul"; readonly at: string };
    };

/** Where a clock's distance from the machine's is kept, among a file's 32-bit numbers. */
export type ClockAddress = { readonly path: string; readonly index: number };

/** What may change while a replica runs. */
export interface Conditions {
  /** Orders a second from this process. */
  readonly rate: number;
}

export interface ReplicaSettings extends Conditions {
  readonly app: AppName;
  /** No two processes of a run share it. */
  readonly name: string;
  readonly seed: number;
  readonly store: StoreAddress;
  readonly library: LibraryName;
  /** It rises at each start, and decides which steps the workflow has. */
  readonly release: number;
  /** The file in which the app's handlers note their misdeeds. */
  readonly journal: string;
  /** The file in which the app's jobs note what no table can hold. */
  readonly jobJournal: string;
  /** The share of their full load that the jobs put on. */
  readonly jobPace: number;
  /** The file in which processes note the faults that struck them. */
  readonly blows: string;
  readonly clock: ClockAddress;
  readonly remote: RemoteAddress;
  readonly variant: Variant | undefined;
  readonly dedupWindowMs: number | undefined;
}

export type Command = Conditions | "block" | "finish" | "measure" | "probe" | "stop";

export interface Usage {
  readonly heapBytes: number;
  /** Open files and sockets. */
  readonly descriptors: number;
  /** What keeps the event loop alive, timers included. */
  readonly handles: number;
}

export type Report = "ready" | Usage | { readonly isConnected: boolean };

/** The exit code when `start()` rejects, as it does while the store is away. */
export const refusedToStart = 75;
