export { type Awaiting, on } from "./awaits.ts";
export type {
  Arrived,
  Run,
  RunError,
  RunStatus,
  StepContext,
  StepOptions,
  StepStatus,
  TransactionStepOptions,
  WaitOptions,
  Workflow,
  WorkflowOptions,
} from "./types.ts";
export { workflow } from "./workflow.ts";
