import type { Semantics } from "../port/semantics.ts";

export const restSemantics = {
  delivery: "at-most-once",
  ordering: "none",
  durability: "volatile",
  pubSub: false,
  competing: false,
  nativeRequestReply: true,
  nativeStreaming: false,
  partitioning: false,
  backpressure: true,
  cancellation: true,
} as const satisfies Semantics;
