import type { MessageToProduce } from "@platformatic/kafka";
import { hasCode, messageOf, WirepactError } from "../../../contract/errors.ts";
import { backoffMs } from "../../../flow/backoff.ts";
import { Gather } from "../../../flow/gather.ts";
import type { Outage } from "../../../flow/loop.ts";
import { pause } from "../../../flow/waiting.ts";
import { type Patience, type Publication, WaitingLine } from "../../kit/waiting-line.ts";
import { markRefusal } from "../../port/unsent.ts";
import { type Cluster, type Layout, layoutAgeMs } from "../cluster.ts";
import { driver } from "../driver.ts";
import { isLasting, KafkaError, reasonOf, stopped } from "../errors.ts";
import { bytesOf } from "../messages.ts";
import type { Address } from "../settings.ts";
import { ensureTopic, type TopicKind } from "../topics.ts";
import type { Sender } from "./sender.ts";

export interface OutletHost {
  readonly cluster: Cluster;
  readonly outage: Outage;
  /** The one that takes new batches. */
  readonly sender: Sender;
}

interface Entry {
  readonly record: MessageToProduce;
  readonly publication: Publication;
}

/** One partition's records. It has one batch out at a time, so they keep their order. */
interface Lane {
  readonly index: number;
  waiting: Entry[];
  batch: Entry[];
  failures: number;
}

const backoff = { initialDelayMs: 20, maxDelayMs: 1000 };
const defaultBatchBytes = 512 * 1024;
/** The broker has lost track of the sender's sequence, and has not appended the batch. */
const sequenceRefusals = ["OUT_OF_ORDER_SEQUENCE_NUMBER", "UNKNOWN_PRODUCER_ID", "INVALID_PRODUCER_EPOCH"];
const absent = "UNKNOWN_TOPIC_OR_PARTITION";
/** A reply topic that has never been seen may have been made just now, so it is looked for this many times. */
const newTopicTries = 5;
const isLive = ({ publication }: Entry): boolean => !publication.isOver;

/**
 * The publishes to one topic. The driver makes a request for each call and never looks for a new leader when the old
 * one is silent, so this gathers what is published in one turn or during a request, and sends it again after a failure.
 */
export class Outlet {
  readonly line: WaitingLine<MessageToProduce>;
  readonly #host: OutletHost;
  readonly #topic: string;
  readonly #kind: TopicKind;
  readonly #lanes: Lane[] = [];
  readonly #due = new Gather<Lane>(Number.POSITIVE_INFINITY, (lanes) => this.#flush(lanes), { stage: "last" });
  #layout: Layout = { id: "", leaders: [] };
  #staleAt = 0;
  #refreshing: Promise<void> | undefined;
  #refreshFailures = 0;
  /** Why it is not taking records at present. */
  #failure: unknown;
  #maxBatchBytes = defaultBatchBytes;
  #turn = Math.floor(Math.random() * 2 ** 16);

  constructor(host: OutletHost, topic: string, kind: TopicKind) {
    this.#host = host;
    this.#topic = topic;
    this.#kind = kind;
    this.line = new WaitingLine(`Kafka topic "${topic}"`, (record, own) => this.#offer(record, own), {
      awaitsConfirms: true,
      obstacle: () => (this.#failure === undefined ? undefined : messageOf(this.#failure)),
    });
  }

  get isForgettable(): boolean {
    const isIdle = this.line.isEmpty && this.#lanes.every(({ waiting, batch }) => waiting.length + batch.length === 0);
    return this.#kind === "reply" && isIdle && this.#staleAt < performance.now();
  }

  /** Makes sure of the topic, and of all that the first publish to it needs. */
  async open(): Promise<void> {
    await this.#describe();
    const { sender } = this.#host;
    if (!this.#layout.leaders.includes(undefined))
      await sender.during(() => sender.send(this.#topic, this.#layout, []));
  }

  send(records: readonly MessageToProduce[], patience: Patience): Promise<void> {
    if (this.#host.cluster.closing.aborted) return Promise.reject(stopped());
    return this.line.send(records, patience).catch((error: WirepactError) => {
      throw error.code === "timeout" && reasonOf(this.#failure) !== undefined ? markRefusal(error) : error;
    });
  }

  #offer(record: MessageToProduce, publication: Publication): boolean {
    if (this.#staleAt <= performance.now()) {
      void this.#refresh();
      return false;
    }
    record.partition = this.#partitionOf(record);
    const lane = this.#lanes[record.partition] as Lane;
    if (lane.waiting.push({ record, publication }) === 1) this.#due.add(lane);
    return true;
  }

  /** Records without a key take turns, among the partitions that have a leader. */
  #partitionOf(record: MessageToProduce): number {
    const { leaders } = this.#layout;
    if (record.key !== undefined) return driver().compatibilityPartitioner(record, record.key) % leaders.length;
    for (let left = leaders.length; left > 0 && leaders[++this.#turn % leaders.length] === undefined; ) left--;
    return this.#turn % leaders.length;
  }

  #flush(due: readonly Lane[]): void {
    const byLeader = new Map<Address | undefined, Lane[]>();
    for (const lane of due) {
      if (lane.batch.length > 0) continue;
      let bytes = 0;
      const excess = lane.waiting.findIndex(({ record }) => {
        bytes += bytesOf(record);
        return bytes > this.#maxBatchBytes;
      });
      lane.batch = lane.waiting.splice(0, excess < 0 ? lane.waiting.length : Math.max(excess, 1)).filter(isLive);
      const leader = this.#layout.leaders[lane.index];
      if (lane.batch.length > 0) byLeader.set(leader, [...(byLeader.get(leader) ?? []), lane]);
      else if (lane.waiting.length > 0) this.#due.add(lane);
    }
    for (const lanes of byLeader.values()) {
      const { sender } = this.#host;
      void sender.during(() => this.#ship(sender, lanes));
    }
  }

  /** A request for several partitions may fail for only some. Each then goes on alone, with the same batch. */
  async #ship(sender: Sender, lanes: readonly Lane[]): Promise<void> {
    try {
      const records = lanes.flatMap(({ batch }) => batch.map(({ record }) => record));
      await sender.send(this.#topic, this.#layout, records);
      for (const lane of lanes) this.#confirm(lane);
    } catch (error) {
      if (lanes.length > 1) await Promise.all(lanes.map((lane) => this.#ship(sender, [lane])));
      else if (await this.#isWorthRepeating(sender, lanes[0] as Lane, error)) return this.#ship(sender, lanes);
    }
  }

  #confirm(lane: Lane): void {
    for (const { publication } of lane.batch) publication.confirm();
    this.#host.outage.recovered(lane);
    this.#failure = undefined;
    lane.failures = 0;
    lane.batch = [];
    if (lane.waiting.length > 0) this.#due.add(lane);
  }

  /** If it is not, the batch is taken back or has failed. */
  async #isWorthRepeating(sender: Sender, lane: Lane, error: unknown): Promise<boolean> {
    const { batch } = lane;
    if (batch.length > 1 && (hasCode(error, "too_large") || hasCode(error, "invalid_argument"))) {
      // Smaller batches single out the record at fault, or fit a topic with a low limit.
      this.#maxBatchBytes = batch.reduce((sum, { record }) => sum + bytesOf(record), 0) >> 1;
    } else if (isLasting(error)) {
      for (const { publication } of batch) publication.fail(new WirepactError(error.code, error.message));
      sender.retire();
    } else {
      await this.#backOff(lane, ++lane.failures, error);
      await this.#refresh();
      lane.waiting = lane.waiting.filter(isLive);
      if (batch.some(isLive) && !sequenceRefusals.includes(reasonOf(error) ?? "")) return true;
      sender.retire();
    }
    lane.waiting = [...batch.filter(isLive), ...lane.waiting];
    lane.batch = [];
    this.#due.add(lane);
    return false;
  }

  #backOff(witness: unknown, failures: number, error: unknown): Promise<void> {
    const { closing } = this.#host.cluster;
    this.#failure = error;
    // A caller that has gone is nobody's outage.
    if (this.#kind !== "reply" && !closing.aborted) this.#host.outage.failed(witness, error);
    return pause(backoffMs(backoff, failures), closing);
  }

  /** It never rejects. Until it succeeds, new publishes wait in the line, and so are known to be unsent. */
  #refresh(): Promise<void> {
    this.#refreshing ??= this.#describe()
      .catch((error: unknown) => {
        this.#staleAt = 0;
        const isGone = reasonOf(error) === absent && (this.#lanes.length > 0 || this.#refreshFailures >= newTopicTries);
        if (!isGone && !isLasting(error)) return this.#backOff(this, ++this.#refreshFailures, error);
        this.#failure = error;
        this.#host.outage.recovered(this);
        return this.line.dismiss(error as WirepactError);
      })
      .finally(() => {
        this.#refreshing = undefined;
        this.line.advance();
      });
    return this.#refreshing;
  }

  /** A reply topic belongs to its reader, so a reply never creates one. */
  async #describe(): Promise<void> {
    const { cluster, outage } = this.#host;
    const topic = this.#topic;
    const layout = await (this.#kind === "reply" ? cluster.describe(topic) : ensureTopic(cluster, topic, this.#kind));
    if (layout === undefined)
      throw new KafkaError("unavailable", `Nobody is listening on Kafka topic "${topic}".`, absent);
    for (const index of layout.leaders.keys()) this.#lanes[index] ??= { index, waiting: [], batch: [], failures: 0 };
    this.#layout = layout;
    this.#staleAt = performance.now() + layoutAgeMs;
    this.#maxBatchBytes = defaultBatchBytes;
    this.#refreshFailures = 0;
    outage.recovered(this);
  }
}
