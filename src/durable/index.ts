export { type Durable, durable } from "./durable.ts";
export type { DeadLetter, DeadLetterPage, DeadLetterQuery } from "./operator/dead-letters.ts";
export type { Operator } from "./operator/operator.ts";
export type { RetireOptions } from "./operator/retiring.ts";
export type {
  RunDetails,
  RunFacts,
  RunFilter,
  RunListOptions,
  RunOperator,
  RunPage,
  StepFacts,
  StoredResult,
} from "./operator/runs.ts";
export type { Contents, Findings, WaitingMessage } from "./operator/search.ts";
export type { StatusOptions } from "./operator/status.ts";
export type * from "./ports/copies.ts";
export type * from "./ports/groups.ts";
export type * from "./ports/limits.ts";
export type * from "./ports/remote.ts";
export type * from "./ports/reports.ts";
export type * from "./ports/rows.ts";
export type * from "./ports/runs.ts";
export type * from "./ports/schedules.ts";
export type * from "./ports/store.ts";
export { type ScheduleOptions, schedule } from "./schedule/schedule.ts";
export type { Broker, DurableOptions } from "./settings.ts";
