export type DeliveryGuarantee = "at-most-once" | "at-least-once";
export type Ordering = "none" | "per-channel" | "per-partition";
export type Durability = "volatile" | "durable";

/** What a transport promises. Start-up checks and the conformance suite both read it. */
export interface Semantics {
  readonly delivery: DeliveryGuarantee;
  readonly ordering: Ordering;
  readonly durability: Durability;
  readonly pubSub: boolean;
  readonly competing: boolean;
  readonly nativeRequestReply: boolean;
  readonly nativeStreaming: boolean;
  readonly partitioning: boolean;
  readonly backpressure: boolean;
  readonly cancellation: boolean;
}

/** Of a transport whose queues are in memory. */
export const volatileQueues = {
  delivery: "at-most-once",
  ordering: "per-channel",
  durability: "volatile",
  pubSub: true,
  competing: true,
  nativeRequestReply: false,
  nativeStreaming: false,
  partitioning: false,
  backpressure: true,
  cancellation: true,
} as const satisfies Semantics;

/** Of a transport that takes each request straight to a server. */
export const directCalls = {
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

/** What a registration depends on. The app does not start on a transport that falls short of it. */
export interface Requirements {
  readonly delivery?: DeliveryGuarantee;
  readonly ordering?: Ordering;
  readonly durability?: Durability;
}

/** Streams are native, or the runtime emulates them over publish/subscribe. */
export function carriesStreams({ nativeStreaming, pubSub }: Semantics): boolean {
  return nativeStreaming || pubSub;
}
