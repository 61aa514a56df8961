import type { Status } from "../../../durable/ports/reports.ts";
import type { Shown } from "../../system/reading.ts";

// What the server sends the page.

export interface Sample {
  readonly at: number;
  readonly waiting: number;
  readonly receivedPerSecond: number;
}

/** One event that has been seen to reach an app from another, or from itself. */
export interface Flow {
  readonly origin: string;
  readonly event: string;
  readonly perSecond: number;
}

export interface AppState {
  /** Tells apart apps of one name in two databases. */
  readonly key: string;
  readonly database: string;
  readonly status: Status;
  /** Its database has stopped answering, so this is the last that was seen. */
  readonly isStale: boolean;
  readonly flows: readonly Flow[];
  readonly history: readonly Sample[];
}

export interface State {
  readonly at: number;
  readonly intervalMs: number;
  readonly isReadOnly: boolean;
  readonly apps: readonly AppState[];
  /** Why databases are not answering. */
  readonly failures: readonly string[];
}

export interface Listed extends Omit<Shown, "data" | "bodyBase64"> {
  readonly appKey: string;
  readonly payload: string;
}

export interface Listing {
  readonly messages: readonly Listed[];
  readonly isComplete: boolean;
  /** Why some apps could not be searched. */
  readonly failures: readonly string[];
}

export interface ReplayRequest {
  readonly letters: readonly { readonly appKey: string; readonly id: string }[];
}
