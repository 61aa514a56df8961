import { WirepactError } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import type { Outage } from "../../flow/loop.ts";
import { pause } from "../../flow/waiting.ts";
import { contentBytes, type Identity, type OutgoingRecord } from "./batch-writer.ts";
import { type Cluster, type Layout, layoutAgeMs } from "./cluster.ts";
import type { Connections } from "./connections.ts";
import { driver } from "./driver.ts";
import { check, isLasting, KafkaError, refusal } from "./errors.ts";
import { produce } from "./log-requests.ts";
import { type Batch, type Entry, type Lane, Outlet } from "./outlet.ts";
import { type Patience, Publishes } from "./publishes.ts";
import type { Address } from "./settings.ts";
import { awaitTopic, ensureTopic, type TopicKind } from "./topics.ts";

interface Shipment {
  readonly outlet: Outlet;
  readonly lane: Lane;
  readonly batch: Batch;
}

const backoff = { initialDelayMs: 20, maxDelayMs: 1000 };
const maxRequestBytes = 8 * 1024 * 1024;
/** The broker has lost track of a lane's sequence, and has not appended the batch. */
const sequenceRefusals = ["OUT_OF_ORDER_SEQUENCE_NUMBER", "UNKNOWN_PRODUCER_ID", "INVALID_PRODUCER_EPOCH"];

/**
 * An idempotent producer that waits for all replicas. Each broker has one request out at a time, which takes whatever
 * was published meanwhile, so batches grow with the load and no message waits on a timer.
 */
export class Producer {
  readonly #cluster: Cluster;
  readonly #outage: Outage;
  readonly #connections: Connections;
  readonly #publishes = new Publishes(() => this.#prune());
  readonly #outlets = new Map<string, Outlet>();
  readonly #active = new Set<Outlet>();
  readonly #busy = new Set<Address>();
  readonly #closing: AbortSignal;
  /** For lanes that have none. It is replaced whenever a sequence is forgotten, so that none is ever used twice. */
  #identity: Promise<Identity> | undefined;
  #isScheduled = false;
  #evictAt = 0;

  constructor(cluster: Cluster, outage: Outage, closing: AbortSignal) {
    this.#cluster = cluster;
    this.#outage = outage;
    this.#closing = closing;
    this.#connections = cluster.newConnections();
  }

  /** Makes sure of a topic, and of all that the first publish to it needs. */
  async open(topic: string, kind: TopicKind): Promise<void> {
    await this.#load(this.#outletOf(topic, kind));
  }

  send(topic: string, kind: TopicKind, records: readonly OutgoingRecord[], patience: Patience): Promise<void> {
    if (this.#closing.aborted) return Promise.reject(new WirepactError("not_running", "The app has stopped."));
    const outlet = this.#outletOf(topic, kind);
    return this.#publishes.begin(outlet, records.length, patience, (publish) => {
      for (const record of records) outlet.push({ record, bytes: contentBytes(record), publish });
      this.#active.add(outlet);
      this.#schedule();
    });
  }

  /** Resolves when no publish is in progress. */
  idle(): Promise<void> {
    return this.#publishes.idle();
  }

  close(): void {
    this.#publishes.close();
    this.#active.clear();
    this.#connections.close();
  }

  #outletOf(topic: string, kind: TopicKind): Outlet {
    const known = this.#outlets.get(topic);
    if (known !== undefined) return known;
    this.#evict();
    const outlet = new Outlet(topic, kind);
    this.#outlets.set(topic, outlet);
    return outlet;
  }

  /** Callers come and go, each with its own reply topic. */
  #evict(): void {
    const now = performance.now();
    if (now < this.#evictAt) return;
    this.#evictAt = now + layoutAgeMs;
    for (const outlet of this.#outlets.values()) {
      if (outlet.kind !== "reply" || outlet.staleAt > now || this.#active.has(outlet)) continue;
      this.#outlets.delete(outlet.topic);
      this.#identity = undefined;
    }
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => this.#flush());
  }

  #flush(): void {
    this.#isScheduled = false;
    const now = performance.now();
    const requests = new Map<Address, { shipments: Shipment[]; bytes: number }>();
    for (const outlet of [...this.#active]) {
      if (outlet.isPreparing) continue;
      if (!outlet.hasWork) {
        this.#active.delete(outlet);
        continue;
      }
      if (outlet.staleAt <= now) {
        void this.#prepare(outlet);
        continue;
      }
      outlet.route();
      for (const lane of outlet.lanes) {
        const { leader, identity } = lane;
        if (!lane.hasWork || lane.isSending) continue;
        if (leader === undefined || identity === undefined) {
          const why = `Partition ${lane.partition} of Kafka topic "${outlet.topic}" has no leader.`;
          if (leader === undefined) this.#setBack(outlet, new KafkaError("unavailable", why, "LEADER_NOT_AVAILABLE"));
          outlet.staleAt = 0;
          this.#schedule();
          continue;
        }
        const request = requests.get(leader) ?? { shipments: [], bytes: 0 };
        if (this.#busy.has(leader) || request.bytes >= maxRequestBytes) continue;
        const batch = lane.seal(identity, outlet.maxBatchBytes);
        lane.isSending = true;
        request.shipments.push({ outlet, lane, batch });
        request.bytes += batch.bytes.length;
        requests.set(leader, request);
        // A topic that has had its turn goes to the back, so that a flood on one cannot fill every request.
        this.#active.delete(outlet);
        this.#active.add(outlet);
      }
    }
    for (const [leader, { shipments }] of requests) void this.#ship(leader, shipments);
  }

  async #ship(leader: Address, shipments: readonly Shipment[]): Promise<void> {
    this.#busy.add(leader);
    const appends = shipments.map(({ outlet, lane, batch }) => ({
      topic: outlet.topic,
      partition: lane.partition,
      batch: batch.bytes,
    }));
    const results = await this.#connections.ask(leader, produce(appends)).catch((error: KafkaError) => error);
    this.#busy.delete(leader);
    for (const shipment of shipments) {
      const { outlet, lane } = shipment;
      lane.isSending = false;
      if (results instanceof Error) this.#setBack(outlet, results);
      else this.#settle(shipment, results.get(outlet.topic)?.get(lane.partition) ?? -1);
    }
    this.#schedule();
  }

  #settle({ outlet, lane, batch }: Shipment, errorCode: number): void {
    const error = errorCode === 0 ? undefined : refusal(errorCode, `append to topic "${outlet.topic}"`);
    if (error === undefined || error.reason === "DUPLICATE_SEQUENCE_NUMBER") {
      lane.confirm(batch);
      for (const { publish } of batch.entries) this.#publishes.confirmOne(publish);
      if (outlet.failures > 0) this.#outage.recovered(outlet);
      outlet.failures = 0;
      outlet.failure = undefined;
    } else if (sequenceRefusals.includes(error.reason ?? "")) {
      this.#restart(lane);
      this.#setBack(outlet, error);
    } else if (!isLasting(error)) {
      this.#setBack(outlet, error);
    } else if (batch.entries.length > 1 && (error.code === "too_large" || error.code === "invalid_argument")) {
      // Smaller batches single out the record at fault, or fit a topic with a low limit.
      outlet.maxBatchBytes = batch.bytes.length >> 1;
      lane.unseal();
    } else {
      const advice = error.code === "too_large" ? " Raise the topic's max.message.bytes, or send less." : "";
      this.#restart(lane);
      this.#fail(outlet, batch.entries, { code: error.code, message: error.message + advice });
    }
  }

  #restart(lane: Lane): void {
    lane.restart();
    this.#identity = undefined;
  }

  #setBack(outlet: Outlet, error: unknown): void {
    if (outlet.staleAt > 0 || outlet.isPreparing) outlet.failures++;
    outlet.failure = error;
    outlet.staleAt = 0;
    // A caller that has gone is nobody's outage.
    if (outlet.kind !== "reply" && !this.#closing.aborted) this.#outage.failed(outlet, error);
    if (outlet.prune()) this.#identity = undefined;
  }

  #fail(outlet: Outlet, entries: readonly Entry[], error: Pick<WirepactError, "code" | "message">): void {
    for (const { publish } of entries) this.#publishes.fail(publish, error);
    if (outlet.prune()) this.#identity = undefined;
  }

  #prune(): void {
    for (const outlet of this.#active) if (outlet.prune()) this.#identity = undefined;
  }

  async #prepare(outlet: Outlet): Promise<void> {
    outlet.isPreparing = true;
    try {
      if (outlet.failures > 0) await pause(backoffMs(backoff, outlet.failures), this.#closing);
      await this.#load(outlet);
    } catch (error) {
      if (isLasting(error) || error instanceof CallerGone) {
        outlet.failure = error;
        outlet.failures = 0;
        outlet.staleAt = 0;
        this.#outage.recovered(outlet);
        this.#fail(outlet, outlet.entries, error);
      } else this.#setBack(outlet, error);
    }
    outlet.isPreparing = false;
    if (!this.#closing.aborted) this.#schedule();
  }

  async #load(outlet: Outlet): Promise<void> {
    const layout = await this.#layoutOf(outlet);
    outlet.adopt(layout);
    // A lane that restarts during the wait must not be given the identity that it has just left.
    const bare = outlet.lanes.filter((lane) => lane.identity === undefined);
    if (bare.length === 0) return;
    this.#identity ??= this.#newIdentity();
    const identity = await this.#identity;
    for (const lane of bare) lane.identity ??= identity;
  }

  /** A reply topic belongs to its reader, so a reply never creates one. */
  async #layoutOf({ topic, kind, lanes, failure }: Outlet): Promise<Layout> {
    if (kind !== "reply") return ensureTopic(this.#cluster, topic, kind);
    const mayBeNew = lanes.length === 0 && failure === undefined;
    const layout = await (mayBeNew ? awaitTopic(this.#cluster, topic) : this.#cluster.describe(topic));
    if (layout === undefined) throw new CallerGone("unavailable", `Nobody is listening on Kafka topic "${topic}".`);
    return layout;
  }

  async #newIdentity(): Promise<Identity> {
    try {
      const response = await this.#cluster.askAny((to) => driver().initProducerIdV3.api.async(to, null, 0, -1n, -1));
      check(response.errorCode, "give a producer id");
      return response;
    } catch (error) {
      this.#identity = undefined;
      throw error;
    }
  }
}

class CallerGone extends WirepactError {}
