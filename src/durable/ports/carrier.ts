import type { Problem } from "../../contract/errors.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { Plan } from "../../transports/port/transport.ts";
import type { Lease } from "../lease.ts";
import type { Pipeline } from "../pipeline.ts";
import type { RemoteHost, RemoteLink, SendResult } from "./remote.ts";
import type { Delivery } from "./rows.ts";

/** A remote as the pipeline sees it. Any `Remote` is one; the additions are for a broker, which hides its subscribers. */
export interface Carrier {
  readonly name: string;
  /** The largest body that it carries, if it has a limit of its own. */
  readonly maxMessageBytes?: number;
  check?(plan: Plan): readonly Problem[];
  /** Where a publisher's messages go besides the owed map, given its `expect`. It is asked in scripts too. */
  address?(expect: readonly string[]): Address;
  link(host: RemoteHost, surroundings: Surroundings): CarrierLink;
}

export interface Address {
  readonly destinations: readonly string[];
  readonly headers?: Headers | undefined;
}

export interface Surroundings {
  readonly plan: Plan;
  readonly pipeline: Pipeline;
  readonly lease: Lease;
}

export interface CarrierLink extends RemoteLink {
  /** It is given the store's own rows, which it may move to another lane. */
  send(destination: string, deliveries: readonly Delivery[], signal: AbortSignal): Promise<SendResult>;
  /** Whether the link sends this lane's deliveries itself, so that the lane must have no courier. */
  worksLane?(destination: string): boolean;
}
