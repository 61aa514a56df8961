import { isFaultName, isTurnName } from "../contract/event.ts";
import { Loop } from "../flow/loop.ts";
import { farewell, finishesBefore } from "../flow/waiting.ts";
import type { Consumer } from "../transports/port/consumer.ts";
import type { Plan, Readiness } from "../transports/port/transport.ts";
import { Courier } from "./delivery/courier.ts";
import { announceBy, announceForReplicas, untilAnnounced } from "./inbox/announcing.ts";
import { Quarantine } from "./inbox/claiming/quarantine.ts";
import { OwnCopies } from "./inbox/copies.ts";
import { receive } from "./inbox/ingress.ts";
import { Worker } from "./inbox/worker.ts";
import { Lease } from "./lease.ts";
import { HoldLog } from "./operator/holds.ts";
import { maxLabelBytes } from "./outbox/envelope.ts";
import { OwedMap } from "./outbox/owed-map.ts";
import { Rerouter } from "./outbox/rerouter.ts";
import { idleMs, type Pipeline } from "./pipeline.ts";
import type { Carrier, CarrierLink } from "./ports/carrier.ts";
import { isCopies } from "./ports/copies.ts";
import type { LimitedLane } from "./ports/limits.ts";
import type { Owed, RemoteHost } from "./ports/remote.ts";
import type { Lane } from "./ports/rows.ts";
import type { WorkStage } from "./ports/store.ts";
import { declareRetention, upkeep } from "./upkeep.ts";

const oldBatchMs = 500;

/** All the background work of one process: the relay, couriers, inbox workers and upkeep, under one lease. */
export class Background {
  readonly lanes: readonly Lane[];
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #copies: OwnCopies;
  readonly #holds: HoldLog;
  readonly #remote: CarrierLink | undefined;
  readonly #couriers = new Map<string, Courier>();
  readonly #rerouter: Rerouter;
  readonly #owed: OwedMap;
  readonly #quarantine = new Quarantine();
  readonly #workers: Worker[] = [];
  #unstarted: readonly Consumer[];
  #loops: Record<"relay" | "destinations" | "announcing" | "retention" | "upkeep" | "holds", Loop> | undefined;
  #isClosing = false;

  constructor(pipeline: Pipeline, plan: Plan, carrier: Carrier | undefined) {
    const { consumers } = plan;
    const copies = new OwnCopies(pipeline, consumers, () => this.owner);
    this.#copies = copies;
    this.lanes = consumers.map((consumer) => copies.laneOf(consumer));
    this.#pipeline = pipeline;
    this.#unstarted = consumers;
    this.#holds = new HoldLog(pipeline);
    const named = consumers
      .filter(({ group }) => group !== undefined)
      .map((consumer) => declaredLaneOf(consumer, copies.laneOf(consumer)));
    this.#lease = new Lease(pipeline, {
      lanes: () => [...named, ...copies.declared],
      onRejoin: (silentMs) => copies.resume(silentMs),
      onChange: (change): void => {
        for (const worker of this.#workers) worker.onLease(change);
      },
    });
    this.#rerouter = new Rerouter(pipeline, (unready) => this.#startWorkers(unready));
    this.#owed = new OwedMap(
      pipeline,
      this.#lease,
      () => this.#remote,
      () => this.#rerouter.wake(),
    );
    this.#remote = carrier?.link(this.#remoteHost(plan), { plan, pipeline, lease: this.#lease });
  }

  /** The name of this process's instance. */
  get owner(): string {
    return this.#lease.owner;
  }

  async start(stopping: AbortSignal): Promise<void> {
    const pipeline = this.#pipeline;
    const { store, outage } = pipeline;
    await this.#lease.start();
    await store.routes.record(this.lanes.filter(({ group }) => !isCopies(group)));
    await this.#copies.start(stopping);
    if (this.#remote !== undefined) await announceBy(pipeline, () => this.#remote?.start());
    await this.#rerouter.start();
    this.#loops = {
      relay: new Loop({ step: async () => Math.min(idleMs, await store.outbox.relay()), outage }),
      destinations: new Loop({ step: () => this.#findDestinations(), outage }),
      announcing: new Loop({ step: () => announceForReplicas(pipeline, this.#remote), outage }),
      retention: new Loop({ step: () => declareRetention(pipeline), outage }),
      upkeep: new Loop({ step: () => upkeep(pipeline), outage }),
      holds: new Loop({ step: () => this.#holds.look(), outage }),
    };
    store.watch((stage, lane, event) => this.#wake(stage, lane, event));
    if (this.#remote === undefined && this.lanes.length > 0) await untilAnnounced(pipeline, stopping);
  }

  async announce(): Promise<void> {
    await this.#remote?.announce();
  }

  handBack(group: string): void {
    for (const worker of this.#workers) if (worker.lane.group === group) worker.handBackAll();
  }

  workerOf({ group, event }: Lane): Worker | undefined {
    return this.#workers.find(({ lane }) => lane.group === group && lane.event === event);
  }

  async readiness(): Promise<Readiness> {
    return (await this.#remote?.readiness()) ?? { state: "ready" };
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.#unstarted = [];
    await Promise.all([this.#remote?.drain(deadline), ...this.#workers.map((worker) => worker.drain(deadline))]);
  }

  /** Whatever cannot be sent or settled in time stays in the store, for a replica or the next start. */
  async close(deadline: AbortSignal): Promise<void> {
    this.#unstarted = [];
    const settled = Promise.allSettled(this.#workers.map((worker) => worker.stop()));
    const stopped = Promise.all(
      [this.#rerouter, this.#owed, ...Object.values(this.#loops ?? {})].map((loop) => loop.stop()),
    );
    if (this.#loops !== undefined) {
      const relayed = Promise.all([settled, stopped])
        .then(() => this.#pipeline.store.outbox.relay())
        .then(() => this.#findDestinations());
      await finishesBefore(
        relayed.then(() => this.#holds.look()).catch(() => {}),
        deadline,
      );
    }
    this.#isClosing = true;
    const sent = Promise.allSettled([...this.#couriers.values()].map((courier) => courier.finish(deadline)));
    const left = Promise.all([settled, sent]).then(async () => {
      await this.#lease.stop();
      await this.#pipeline.store.instances.leave(this.#lease.owner);
      await this.#copies.clear(deadline);
    });
    // Leaving spares replicas the wait for the lease, so it gets a moment past the deadline.
    await farewell(left, deadline);
    void this.#lease.stop();
    await this.#remote?.close();
  }

  #wake(stage: WorkStage, lane: string | undefined, event: string | undefined): void {
    if (stage === "outbox") this.#loops?.relay.wake();
    else if (stage === "inbox") {
      for (const worker of this.#workers) {
        const { group, event: own } = worker.lane;
        if ((lane ?? group) === group && (event ?? own) === own) worker.wake();
      }
    } else if (lane === undefined) this.#loops?.destinations.wake();
    else this.#wakeCourier(lane);
  }

  /** A group starts once it has all its unrouted messages, so that none of a key's later ones runs first. */
  #startWorkers(unready: readonly string[]): void {
    const mustWait = (consumer: Consumer): boolean => unready.includes(this.#copies.laneOf(consumer).group);
    for (const consumer of this.#unstarted) {
      if (mustWait(consumer)) continue;
      const lane = this.#copies.laneOf(consumer);
      this.#workers.push(new Worker(this.#pipeline, consumer, lane, this.#lease, this.#quarantine));
    }
    this.#unstarted = this.#unstarted.filter(mustWait);
  }

  /**
   * A batch that was read before a subscription was learned may pass an unrouted message of its key. A new subscriber
   * refuses batches until it hears that it is known, so it must not hear that while one is on its way.
   */
  async #outwaitOldBatches(owed: readonly Owed[]): Promise<void> {
    const sent = owed.map(({ destination }) => this.#couriers.get(destination)?.sent());
    await finishesBefore(Promise.all(sent), AbortSignal.timeout(oldBatchMs));
  }

  async #findDestinations(): Promise<number> {
    if (this.#remote === undefined) return Number.POSITIVE_INFINITY;
    for (const destination of await this.#pipeline.store.deliveries.destinations()) this.#wakeCourier(destination);
    return idleMs;
  }

  #wakeCourier(destination: string): void {
    const courier = this.#couriers.get(destination);
    if (courier !== undefined) courier.wake();
    else if (this.#remote !== undefined && !this.#isClosing && !this.#remote.worksLane?.(destination)) {
      this.#couriers.set(destination, new Courier(this.#pipeline, this.#lease, this.#remote, destination));
    }
  }

  #remoteHost({ admissions }: Plan): RemoteHost {
    const pipeline = this.#pipeline;
    const { app, logger, store, settings } = pipeline;
    return {
      app,
      logger,
      storeId: store.id,
      instanceId: () => this.#lease.owner,
      hasInstance: (id) => store.instances.has(id),
      admissions,
      maxEnvelopeBytes: settings.maxMessageBytes + maxLabelBytes + 1,
      receive: (origin, messages) => receive(pipeline, origin, messages),
      subscriptions: async () =>
        (await store.routes.subscriptions()).filter(({ event }) => !isFaultName(event) && !isTurnName(event)),
      learn: async (owed) => {
        await this.#owed.learn(owed);
        await this.#outwaitOldBatches(owed);
      },
      outbid: (event, revision) => store.routes.outbid(event, revision),
      recallOwed: () => store.routes.owed(),
      recallEndpoints: (destination) => store.routes.endpoints(destination),
      rememberEndpoints: (destination, endpoints) => store.routes.setEndpoints(destination, endpoints),
    };
  }
}

/** The lane as an instance declares it, which tells the store whose limits are in force. */
function declaredLaneOf({ limits }: Consumer, lane: Lane): LimitedLane {
  return { ...lane, ...(limits && { limits: { signature: limits.signature, rules: limits.rules } }) };
}
