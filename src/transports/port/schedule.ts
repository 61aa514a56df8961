import type { Dispatch, Message } from "./message.ts";

/** What becomes of the ticks that came while no process could fire them. */
export type Missed = "latest" | "all" | "none";

/** An event and a name identify a schedule within an app. Its only or unnamed schedule has the name "". */
export interface ScheduleTerms {
  readonly event: string;
  readonly name: string;
  readonly cron: string;
  readonly timeZone: string;
}

/** A schedule as a link sees it. Times are milliseconds since 1970. */
export interface Schedule extends ScheduleTerms {
  readonly missed: Missed;
  /** The first tick that is later than the given time. */
  after(time: number): number;
  /** Runs the user's function, and checks and encodes its value. */
  prepare(at: number): Promise<Tick>;
}

export interface Tick {
  readonly messages: readonly Message[];
  readonly dispatch: Dispatch;
  /** Called once it has committed. Of the replicas that prepare a tick, one writes it. */
  readonly onWritten?: () => void;
}

/** One schedule's figures, for metrics. */
export interface ScheduleCount {
  readonly event: string;
  readonly schedule: string | undefined;
  readonly lastTickAt: Date | undefined;
  readonly nextTickAt: Date;
  readonly failed: number;
  readonly skipped: number;
}
