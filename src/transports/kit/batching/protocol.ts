import { type Headers, headerNames } from "../../port/message.ts";

/** Marks a request as a batch, and gives it an id that cannot be guessed. */
export const batchHeader = "wirepact-batch";
/** Makes a request, with the id of an earlier batch, an order to cancel the calls at these positions. */
export const cancelHeader = "wirepact-cancel";
/** The client's `maxMessageBytes`. The server holds back a longer answer, which would end the whole batch. */
export const limitHeader = "wirepact-max-bytes";

/** How far past that limit a pack with one answer may be. */
export const answerSlackBytes = 2048;

/** The only headers that a call inside a batch can have of its own. */
export const perCallHeaders: ReadonlySet<string> = new Set([
  headerNames.correlationId,
  headerNames.causationId,
  headerNames.values,
  headerNames.traceparent,
  headerNames.tracestate,
]);

export type CallFacts = readonly [timeoutMs: number | null, context: Headers | null];

/** An error's body is JSON. */
export type AnswerFacts = readonly [position: number, isError: 0 | 1];
