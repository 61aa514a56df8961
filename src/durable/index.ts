export { type Durable, durable } from "./durable.ts";
export type { DeadLetter, DeadLetterPage, DeadLetterQuery, Operator } from "./operator/operator.ts";
export type { Contents, Findings, WaitingMessage } from "./operator/search.ts";
export type * from "./ports/limits.ts";
export type * from "./ports/remote.ts";
export type * from "./ports/reports.ts";
export type * from "./ports/rows.ts";
export type * from "./ports/store.ts";
export type { Broker, DurableOptions } from "./settings.ts";
