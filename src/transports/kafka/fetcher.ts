import { hasCode } from "../../contract/errors.ts";
import type { Logger } from "../../flow/logger.ts";
import { Loop, type Outage } from "../../flow/loop.ts";
import { pause } from "../../flow/waiting.ts";
import { type Cluster, type Layout, layoutAgeMs } from "./cluster.ts";
import { check, KafkaError, refusal } from "./errors.ts";
import type { Holdings } from "./holdings.ts";
import { committedIn, type Log, type Slice } from "./log.ts";
import type { Partition } from "./partition.ts";
import type { Address } from "./settings.ts";
import { ensureTopic, type TopicKind } from "./topics.ts";

export interface FetcherHost {
  readonly cluster: Cluster;
  readonly log: Log;
  readonly kind: TopicKind;
  readonly holdings: Holdings;
  readonly outage: Outage;
  readonly logger: Logger;
  onRecords(): void;
  /** The topic has gained partitions, or has been deleted and made again. */
  onReshaped(isNew: boolean): void;
}

/** A waiting fetch cannot be changed, so it is short while a partition that is left out may soon have room. */
const waitMs = { idle: 500, partial: 50 };

/**
 * A broker answers at the first record, so a busy topic would be read in many small and costly fetches. After one
 * that has caught up with several events, the next waits for more to gather. Calls never wait.
 */
const linger = { ms: 5, minRecords: 8, maxBytes: 256 * 1024 };

/** Keeps a subscription's partitions filled: one loop for each broker that leads some, and one that follows the leaders. */
export class Fetcher {
  layout: Layout;
  readonly #host: FetcherHost;
  readonly #loops = new Map<Address, Loop>();
  readonly #watch: Loop;
  #turn = 0;

  constructor(host: FetcherHost, layout: Layout) {
    this.layout = layout;
    this.#host = host;
    this.#watch = new Loop({ step: (stopping) => this.#follow(stopping), outage: host.outage });
  }

  /** A partition is new, or has room again. */
  wake(): void {
    for (const loop of this.#loops.values()) loop.wake();
  }

  /** The layout may be out of date. */
  refresh(): void {
    this.#watch.wake();
  }

  /** What is in progress is dropped, so nothing needs waiting for. */
  stop(): void {
    for (const loop of [this.#watch, ...this.#loops.values()]) void loop.stop();
    this.#host.log.close();
  }

  async #follow(stopping: AbortSignal): Promise<number> {
    const { cluster, log, kind, outage } = this.#host;
    const layout = await ensureTopic(cluster, log.topic, kind, stopping);
    if (stopping.aborted) return 0;
    const before = this.layout;
    this.layout = layout;
    if (layout.id !== before.id || layout.leaders.length !== before.leaders.length)
      this.#host.onReshaped(layout.id !== before.id);
    for (const leader of layout.leaders) {
      if (leader === undefined || this.#loops.has(leader)) continue;
      this.#loops.set(leader, new Loop({ step: (ending) => this.#fetchFrom(leader, ending), outage }));
    }
    this.wake();
    const orphan = layout.leaders.indexOf(undefined);
    if (orphan >= 0) throw new KafkaError("unavailable", `Partition ${orphan} of "${log.topic}" has no leader.`);
    return layoutAgeMs;
  }

  async #fetchFrom(leader: Address, stopping: AbortSignal): Promise<number> {
    const led = this.#host.holdings.partitions.filter(
      ({ index, isStopped }) => !isStopped && this.layout.leaders[index] === leader,
    );
    const asked = led.filter((partition) => partition.hasRoom);
    if (asked.length === 0) return layoutAgeMs;
    // Only the first partition of a request is sure to be served, so each is first in turn.
    asked.push(...asked.splice(0, this.#turn++ % asked.length));
    try {
      return await this.#fetch(leader, asked, asked.length < led.length ? waitMs.partial : waitMs.idle, stopping);
    } catch (error) {
      // One batch that cannot be read spoils the whole response, so the other partitions are read one by one.
      if (hasCode(error, "malformed") && asked.length > 1)
        await Promise.allSettled(asked.map((partition) => this.#fetch(leader, [partition], 0, stopping)));
      if (!stopping.aborted) this.refresh();
      throw error;
    }
  }

  /** Resolves to how long to rest. */
  async #fetch(leader: Address, asked: readonly Partition[], wait: number, stopping: AbortSignal): Promise<number> {
    const { log, kind } = this.#host;
    const offsets = new Map(asked.map(({ index, fetchOffset }) => [index, fetchOffset]));
    const { errorCode, responses, throttleTimeMs } = await log.fetch(leader, offsets, wait);
    check(errorCode, `read topic "${log.topic}"`);
    const slices = new Map(responses[0]?.partitions.map((slice) => [slice.partitionIndex, slice]));
    const refused: [Partition, Slice][] = [];
    let [count, bytes] = [0, 0];
    for (const partition of asked) {
      const slice = slices.get(partition.index);
      // While a leader moves, two loops may ask for the same records.
      if (slice === undefined || partition.isStopped || partition.fetchOffset !== offsets.get(partition.index))
        continue;
      if (slice.errorCode !== 0) refused.push([partition, slice]);
      const fetched = committedIn(slice, partition.fetchOffset);
      partition.add(fetched);
      count += fetched.records.length;
      for (const record of fetched.records) bytes += record.bytes;
    }
    this.#host.onRecords();
    await Promise.all(refused.map(([partition, slice]) => this.#rewind(partition, slice)));
    // A reader that is over its quota gets an empty answer, and is not heard again for this long.
    if (throttleTimeMs > 0) await pause(throttleTimeMs, stopping);
    return kind === "event" && count >= linger.minRecords && bytes < linger.maxBytes ? linger.ms : 0;
  }

  /** When the next record is gone, the oldest that is left is the only place to go on from that skips nothing. */
  async #rewind(partition: Partition, { errorCode }: Slice): Promise<void> {
    const { log, logger } = this.#host;
    const subject = `partition ${partition.index} of topic "${log.topic}"`;
    const error = refusal(errorCode, `read ${subject}`);
    if (error.reason !== "OFFSET_OUT_OF_RANGE") throw error;
    const from = partition.fetchOffset;
    const to = (await log.edges("beginning"))[partition.index];
    if (to === undefined || partition.fetchOffset !== from) return;
    partition.fetchOffset = to;
    logger.warn(
      { from, to },
      `Kafka no longer has the next offset of ${subject}; going on from the oldest that it has.`,
    );
  }
}
