// What the author of a transport needs: the port, and the parts that the built-in transports share.
export { checkOptions, type KnownOptions } from "../contract/options.ts";
export { Cancellation } from "../flow/cancellation.ts";
export { Semaphore } from "../flow/semaphore.ts";
export { Batcher } from "./kit/batching/batcher.ts";
export { packedLink } from "./kit/batching/packed-link.ts";
export { BatchRunner } from "./kit/batching/runner.ts";
export { Failover, isNotRun, NotRun } from "./kit/failover.ts";
export * from "./kit/foreign.ts";
export * from "./kit/forwarding.ts";
export { HandlerPool, type Job } from "./kit/handler-pool.ts";
export { type Competitor, LocalQueue } from "./kit/local-queue.ts";
export { Running } from "./kit/running.ts";
export { type LineOptions, type Patience, type Publication, WaitingLine } from "./kit/waiting-line.ts";
export type * from "./port/calls.ts";
export {
  type Attempt,
  attemptsSpent,
  type Consumer,
  type Failure,
  type Outcome,
  retryDelayMs,
} from "./port/consumer.ts";
export type { Intake } from "./port/intake.ts";
export type { Message } from "./port/message.ts";
export { carriesStreams, type Semantics } from "./port/semantics.ts";
export type * from "./port/transport.ts";
export * from "./port/unsent.ts";
export { fromWireError, readWireError, type WireError } from "./port/wire-error.ts";
