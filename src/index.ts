export type { Body, Codec } from "./codec/codec.ts";
export { json } from "./codec/json.ts";
export * from "./contract/index.ts";
export type { Logger } from "./flow/logger.ts";
export { type App, type AppOptions, createApp } from "./runtime/app/app.ts";
export type { StartOptions, StopOptions } from "./runtime/app/lifecycle.ts";
export type { CallOptions, Client } from "./runtime/call/types.ts";
export type { BatchMessage, HandlerContext } from "./runtime/handler/context.ts";
export type { ClientInvocation, HandlerInvocation, Invocation, Middleware } from "./runtime/handler/middleware.ts";
export { currentContext, type ExecutionContext } from "./runtime/handler/scope.ts";
export type { TransactionOptions } from "./runtime/handler/transaction-scope.ts";
export type {
  CancelOptions,
  DurablePublisher,
  DurablePublishOptions,
  Publisher,
  PublishOptions,
  SlotOptions,
} from "./runtime/publish/types.ts";
export type { AuthRequest, CallContext, Handlers } from "./runtime/serve/types.ts";
export type { BatchContext, TransactionalBatchContext } from "./runtime/subscribe/batches.ts";
export type { Limit, Rate } from "./runtime/subscribe/limits.ts";
export type { TransactionalContext } from "./runtime/subscribe/types.ts";
export type { Isolation, RetryPolicy } from "./transports/port/consumer.ts";
export type { Headers, Priority } from "./transports/port/message.ts";
export type { Requirements, Semantics } from "./transports/port/semantics.ts";
export type { AppReadiness, Readiness, Transport } from "./transports/port/transport.ts";
