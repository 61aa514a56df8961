// What the author of a transport needs: the port, and the parts that the built-in transports share.
export { Cancellation } from "../flow/cancellation.ts";
export { HandlerPool, type Job } from "./kit/handler-pool.ts";
export { Running } from "./kit/running.ts";
export { type LineOptions, type Patience, type Publication, WaitingLine } from "./kit/waiting-line.ts";
export type * from "./port/calls.ts";
export { type Attempt, type Consumer, type Failure, type Outcome, retryDelayMs } from "./port/consumer.ts";
export type { Intake } from "./port/intake.ts";
export type { Message } from "./port/message.ts";
export { carriesStreams, type Semantics } from "./port/semantics.ts";
export type * from "./port/transport.ts";
export { fromWireError, readWireError, type WireError } from "./port/wire-error.ts";
