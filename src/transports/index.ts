// What the author of a transport needs: the port, and the parts that the built-in transports share.
export { Cancellation } from "../flow/cancellation.ts";
export type * from "./calls.ts";
export { type Attempt, type Consumer, type Failure, type Outcome, retryDelayMs } from "./consumer.ts";
export { HandlerPool, type Job } from "./handler-pool.ts";
export type { Intake } from "./intake.ts";
export type { Message } from "./message.ts";
export { Running } from "./running.ts";
export { carriesStreams, type Semantics } from "./semantics.ts";
export type * from "./transport.ts";
export { type LineOptions, type Patience, type Publication, WaitingLine } from "./waiting-line.ts";
export { fromWireError, readWireError, type WireError } from "./wire-error.ts";
