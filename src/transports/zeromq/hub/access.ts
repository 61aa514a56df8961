import { serviceChannel } from "../../port/calls.ts";
import type { Purpose } from "../../port/consumer.ts";
import { addressPrefix, isProofOf, needsProof } from "../../port/frames.ts";
import type { Sub } from "../protocol.ts";
import type { Peer } from "./group.ts";

const servicePrefix = serviceChannel("");

/** A channel's name says what it carries, whatever a peer claims. */
export function purposeOf(channel: string): Purpose {
  if (channel.startsWith(servicePrefix)) return "request";
  return channel.startsWith(addressPrefix) ? "reply" : "event";
}

/**
 * Why a peer may not subscribe, if it may not. A service has one group and an address has one `holder`, so no request
 * or frame is ever copied.
 */
export function objectionTo({ channel, group, proof }: Sub, peer: Peer, holder: Peer | undefined): string | undefined {
  const purpose = purposeOf(channel);
  if (purpose === "request" && !(peer.hasGreeted && group === channel))
    return `Only its servers may read "${channel}". To be one, send hello, and give the channel's name as the group.`;
  if (purpose !== "reply") return undefined;
  const isOwner = needsProof(channel) ? isProofOf(channel, proof) : holder === undefined;
  return isOwner ? undefined : "That reply channel belongs to another peer. Choose a random name of your own.";
}
