import type { Reader, Writer } from "@platformatic/kafka";
import { driver } from "../driver.ts";

/* What the members of a group tell each other, in Kafka's consumer protocol, so that its tools can show it. */

export interface Claim {
  readonly memberId: string;
  /** The partitions that it holds. */
  readonly held: readonly number[];
}

/**
 * Shares partitions evenly, and moves as few as it can. One that must move is given to nobody in this round: its
 * holder lets go of it and joins again, so two members never have it at once and the others never pause.
 */
export function assign(claims: readonly Claim[], partitions: number): Map<string, number[]> {
  const all = Array.from({ length: partitions }, (_, index) => index);
  const unclaimed = new Set(all);
  const members = claims
    .map(({ memberId, held }) => ({ memberId, held: held.filter((index) => unclaimed.delete(index)) }))
    .sort((a, b) => b.held.length - a.held.length || a.memberId.localeCompare(b.memberId));
  const free = [...unclaimed];
  return new Map(
    members.map(({ memberId, held }, rank) => {
      const share = Math.floor(partitions / members.length) + (rank < partitions % members.length ? 1 : 0);
      const kept = held.slice(0, share);
      return [memberId, [...kept, ...free.splice(0, share - kept.length)]];
    }),
  );
}

/** Version 1 of a subscription: its topics, no user data, and the partitions that it owns. */
export function writeClaim(topic: string, held: readonly number[]): Buffer {
  const start = driver().Writer.create().appendInt16(1).appendInt32(1).appendString(topic, false).appendInt32(-1);
  return appendPartitions(start, topic, held).buffer;
}

export function readClaim(claim: Buffer): number[] {
  const reader = driver().Reader.from(claim).skip(6);
  reader.readString(false);
  return readPartitions(reader.skip(4));
}

export function writeShare(topic: string, share: readonly number[]): Buffer {
  return appendPartitions(driver().Writer.create().appendInt16(0), topic, share).appendInt32(-1).buffer;
}

export function readShare(share: Buffer): number[] {
  return share.length === 0 ? [] : readPartitions(driver().Reader.from(share).skip(2));
}

/** A list of one topic. */
function appendPartitions(writer: Writer, topic: string, partitions: readonly number[]): Writer {
  writer.appendInt32(1).appendString(topic, false);
  return writer.appendArray([...partitions], (own, index) => own.appendInt32(index), false, false);
}

function readPartitions(reader: Reader): number[] {
  reader.skip(4).readString(false);
  return reader.readArray((own) => own.readInt32(), false, false);
}
