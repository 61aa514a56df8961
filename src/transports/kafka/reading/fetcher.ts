import type { Consumer } from "@platformatic/kafka";
import { hasCode } from "../../../contract/errors.ts";
import { Loop } from "../../../flow/loop.ts";
import { pause } from "../../../flow/waiting.ts";
import type { Client } from "../client.ts";
import { type Layout, layoutAgeMs } from "../cluster.ts";
import { driver } from "../driver.ts";
import { check, KafkaError } from "../errors.ts";
import type { Address } from "../settings.ts";
import { ensureTopic } from "../topics.ts";
import type { Reading } from "./holdings.ts";
import { committedIn, fetchFrom, readCommitted } from "./log.ts";
import { Partition, type Position } from "./partition.ts";

/** A waiting fetch cannot be changed, so it is short while a partition that is left out may soon have room. */
const waitMs = { idle: 500, partial: 50 };
const timestamps = { beginning: -2n, end: -1n };

/** Keeps a subscription's partitions filled: one loop for each broker that leads some, and one that follows the leaders. */
export class Fetcher {
  layout: Layout | undefined;
  readonly #reading: Reading;
  readonly #onRecords: () => void;
  readonly #client: Client<Consumer>;
  readonly #loops = new Map<Address, Loop>();
  #watch: Loop | undefined;
  #turn = 0;

  constructor(reading: Reading, onRecords: () => void) {
    this.#reading = reading;
    this.#onRecords = onRecords;
    // It never joins that group.
    this.#client = reading.cluster.open((options) => new (driver().Consumer)({ ...options, groupId: reading.topic }));
  }

  /** `onReshaped` hears that the topic has gained partitions, or has been deleted and made again. */
  start(onReshaped: (isNew: boolean) => void): void {
    this.#watch = new Loop({ step: (stopping) => this.#follow(onReshaped, stopping), outage: this.#reading.health });
  }

  /** Starts to read a partition. */
  hold(index: number, start: Position): void {
    const { channel, codecs, holdings } = this.#reading;
    const { id: topicId, leaders } = this.layout as Layout;
    if (holdings.isDraining) return;
    const partition = new Partition({ channel, topicId, index, codecs }, start, () => this.#wake());
    holdings.partitions = [...holdings.partitions, partition];
    if (index >= leaders.length) this.#watch?.wake();
    this.#wake();
  }

  /** The offset at one edge of the given partitions, or of all, by partition. */
  async edges(edge: keyof typeof timestamps, indexes: number[] = []): Promise<number[]> {
    const { topic } = this.#reading;
    const asked = { topics: [topic], partitions: { [topic]: indexes }, timestamp: timestamps[edge] };
    const offsets = await this.#client.ask(`find the ${edge} of topic "${topic}"`, (consumer) =>
      consumer.listOffsets({ ...asked, isolationLevel: readCommitted }),
    );
    return (offsets.get(topic) ?? []).map(Number);
  }

  /** What is in progress is dropped, so nothing needs waiting for. */
  stop(): void {
    for (const loop of [this.#watch, ...this.#loops.values()]) void loop?.stop();
    this.#client.close();
  }

  #wake(): void {
    for (const loop of this.#loops.values()) loop.wake();
  }

  async #follow(onReshaped: (isNew: boolean) => void, stopping: AbortSignal): Promise<number> {
    const { cluster, topic, purpose, health } = this.#reading;
    const layout = await ensureTopic(cluster, topic, purpose, stopping);
    if (stopping.aborted) return 0;
    const before = this.layout as Layout;
    this.layout = layout;
    if (layout.id !== before.id || layout.leaders.length !== before.leaders.length) onReshaped(layout.id !== before.id);
    for (const leader of layout.leaders) {
      if (leader === undefined || this.#loops.has(leader)) continue;
      this.#loops.set(leader, new Loop({ step: (ending) => this.#round(leader, ending), outage: health }));
    }
    this.#wake();
    const orphan = layout.leaders.indexOf(undefined);
    if (orphan >= 0) throw new KafkaError("unavailable", `Partition ${orphan} of "${topic}" has no leader.`);
    return layoutAgeMs;
  }

  async #round(leader: Address, stopping: AbortSignal): Promise<number> {
    const led = this.#reading.holdings.partitions.filter(
      (own) => !own.stopping.aborted && this.layout?.leaders[own.origin.index] === leader,
    );
    const asked = led.filter((partition) => partition.hasRoom);
    if (asked.length === 0) return layoutAgeMs;
    // Only the first partition of a request is sure to be served, so each is first in turn.
    asked.push(...asked.splice(0, this.#turn++ % asked.length));
    try {
      // A reader that is over its quota gets an empty answer, and is not heard again for this long.
      const throttleMs = await this.#fetch(leader, asked, asked.length < led.length ? waitMs.partial : waitMs.idle);
      if (throttleMs > 0) await pause(throttleMs, stopping);
      return 0;
    } catch (error) {
      // One batch that cannot be read spoils the whole response, so the other partitions are read one by one.
      if (hasCode(error, "malformed") && asked.length > 1)
        await Promise.allSettled(asked.map((partition) => this.#fetch(leader, [partition], 0)));
      this.#watch?.wake();
      throw error;
    }
  }

  /** Resolves to how long the broker throttles this reader. */
  async #fetch(leader: Address, asked: readonly Partition[], wait: number): Promise<number> {
    const { topic } = this.#reading;
    const action = `read topic "${topic}"`;
    const offsets = new Map(asked.map(({ origin, fetchOffset }) => [origin.index, fetchOffset]));
    const response = await this.#client.request(action, leader, (to) => fetchFrom(to, topic, offsets, wait));
    const slices = new Map(response.responses[0]?.partitions.map((slice) => [slice.partitionIndex, slice]));
    const astray: Partition[] = [];
    let { errorCode } = response;
    for (const partition of asked) {
      const slice = slices.get(partition.origin.index);
      // While a leader moves, two loops may ask for the same records.
      if (slice === undefined || partition.fetchOffset !== offsets.get(slice.partitionIndex)) continue;
      if (slice.errorCode === driver().protocolErrors.OFFSET_OUT_OF_RANGE?.code) astray.push(partition);
      else errorCode ||= slice.errorCode;
      if (!partition.stopping.aborted) partition.add(committedIn(slice, partition.fetchOffset));
    }
    this.#onRecords();
    if (astray.length > 0) await this.#rewind(astray, offsets);
    check(errorCode, action);
    return response.throttleTimeMs;
  }

  /** When the next record is gone, the oldest that is left is the only place to go on from that skips nothing. */
  async #rewind(partitions: readonly Partition[], asked: ReadonlyMap<number, number>): Promise<void> {
    const { topic, logger } = this.#reading;
    const oldest = await this.edges("beginning", [...asked.keys()]);
    for (const partition of partitions) {
      const { index } = partition.origin;
      const [from, to] = [partition.fetchOffset, oldest[index]];
      if (to === undefined || from !== asked.get(index)) continue;
      partition.fetchOffset = to;
      const what = `Kafka no longer has the next offset of partition ${index} of topic "${topic}"`;
      if (from >= 0) logger.warn({ from, to }, `${what}; going on from the oldest that it has.`);
    }
  }
}
