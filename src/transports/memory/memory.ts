import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { limits } from "../port/message.ts";
import { volatileQueues } from "../port/semantics.ts";
import type { Transport } from "../port/transport.ts";
import { byReference } from "./by-reference.ts";
import type { Channel } from "./channel.ts";
import { MemoryLink } from "./link.ts";

export interface MemoryOptions {
  /** False passes values by reference: faster, but they are neither copied nor checked for what a wire could carry. */
  readonly serialize?: boolean;
  /** How many messages may wait for each subscriber or group before senders wait. Default: 1,024. */
  readonly capacity?: number;
  /** Default: 4 MiB. Nothing is measured with `serialize: false`. */
  readonly maxMessageBytes?: number;
}

const facets = { publisher: true, subscribe: true, serve: true, client: true } as const;

export type Memory = Transport<typeof volatileQueues, typeof facets>;

/** A transport within one process. Apps that share the value reach each other. */
export function memory(options: MemoryOptions = {}): Memory {
  checkOptions("memory()", options, { serialize: "boolean", capacity: true, maxMessageBytes: true });
  const isSerialized = options.serialize !== false;
  const capacity = wholeNumber("capacity", options.capacity ?? 1024);
  const maxMessageBytes = wholeNumber("maxMessageBytes", options.maxMessageBytes ?? limits.messageBytes);
  const channels = new Map<string, Channel>();
  return {
    name: "memory",
    semantics: volatileQueues,
    facets,
    maxMessageBytes: isSerialized ? maxMessageBytes : Number.POSITIVE_INFINITY,
    codec: isSerialized ? undefined : byReference,
    link: (plan) => new MemoryLink(plan, channels, capacity),
  };
}
