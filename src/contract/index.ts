export { type ErrorCode, type Issue, type Problem, WirepactError } from "./errors.ts";
export { type Event, event, type Fault, type FaultEvent, faultOf } from "./event.ts";
export { type DeclaredError, isError, refuse } from "./refusals.ts";
export type { Schema } from "./schema.ts";
export {
  type AnyService,
  call,
  type Nothing,
  type Operation,
  type OperationName,
  type OperationSpec,
  type Service,
  service,
  stream,
} from "./service.ts";
export { permanent, retryAfter, snooze } from "./verdicts.ts";
