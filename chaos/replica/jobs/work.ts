import type { App } from "wirepact";
import type { Durable } from "wirepact/durable";
import type { Random } from "../../random.ts";
import type { ReplicaDatabase } from "../database.ts";
import type { ReplicaSettings } from "../protocol.ts";

export interface Workplace {
  readonly app: App;
  readonly via: Durable;
  readonly db: ReplicaDatabase;
  readonly settings: ReplicaSettings;
  readonly random: Random;
}

/** A replica's side of a job, once it has declared its publishers and handlers. */
export interface Work {
  /** A piece of load, and the mean pause between two at full pace. Whether it committed is for the tables to say. */
  readonly load?: { readonly everyMs: number; step(): Promise<unknown> };
  /** Runs after every job's load has ended, and again until it resolves. */
  finish?(): Promise<unknown>;
  onLog?(message: string): void;
}

/** No fault of the run may use these up. */
export const retry = { maxAttempts: 100, initialDelayMs: 20, maxDelayMs: 100 } as const;
