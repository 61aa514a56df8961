import { WirepactError } from "../../../contract/errors.ts";
import { storable } from "../../dead-letter.ts";
import type { Lease } from "../../lease.ts";
import type { Pipeline } from "../../pipeline.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { Delivery, NewDeadLetter } from "../../ports/rows.ts";
import { reasonFor, sweep } from "../../upkeep.ts";
import { letterOf, whyOverdue } from "../courier.ts";
import { Refusals } from "./refusals.ts";
import type { Obstacle, Shipment } from "./shipment.ts";
import { brokerDestination, toBroker } from "./wire.ts";

const prefix = `${brokerDestination}:`;
const expiryBatch = 100;

export function isEventLane(destination: string): boolean {
  return destination.startsWith(prefix);
}

/**
 * Where an event that the broker cannot route, or refuses for now, waits clear of the others: a lane of deliveries for
 * each such event. Only the owner of the broker's lane works them. While such a lane has rows, its event's new messages
 * join it. An unroutable head is tried before every batch, so nothing published after a subscriber came can pass it.
 * A refused one is left to `probe`.
 */
export class WaitingEvents {
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #refusals = new Refusals();
  /** The owner under whose name each lane was acquired. */
  readonly #owners = new Map<string, string>();
  /** What was last recorded for each lane, and for which head. */
  readonly #recorded = new Map<string, Obstacle & { readonly seq: number }>();

  constructor(pipeline: Pipeline, lease: Lease) {
    this.#pipeline = pipeline;
    this.#lease = lease;
  }

  /** Whether anything waits that this process is to send. */
  async hasWork(): Promise<boolean> {
    return (await this.#lanes()).length > 0 && (await this.#owns(brokerDestination));
  }

  /** Takes the rows of the broker's lane that a shipment has left. */
  async divert(shipment: Shipment, left: readonly Delivery[], doubted: readonly Delivery[]): Promise<void> {
    const { store, settings } = this.#pipeline;
    this.#refusals.learn(shipment.obstacles);
    const isDropped = ({ event }: Delivery): boolean =>
      settings.unrouted === "drop" && shipment.obstacles.get(event)?.isUnroutable === true;
    const [dropped, kept] = [left.filter(isDropped), left.filter((row) => !isDropped(row))];
    if (dropped.length > 0) {
      await store.holds.countDropped(dropped);
      await this.#next(brokerDestination, seqsOf(dropped), 0);
    }
    await this.#doubt(shipment, doubted, () => brokerDestination);
    if (kept.length > 0) await store.deliveries.sideline(brokerDestination, seqsOf(kept));
  }

  /** Sends all that the broker now takes, oldest first across events. The shipment learns which it still does not. */
  async clear(shipment: Shipment): Promise<void> {
    const pages = new Map<string, readonly Delivery[]>();
    const keep = (lane: string, page: readonly Delivery[]): unknown =>
      page.length > 0 ? pages.set(lane, page) : pages.delete(lane);
    for (const lane of await this.#lanes()) {
      const [head] = await this.#next(lane, [], 1);
      if (head === undefined) continue;
      const refusal = this.#refusals.get(head.event);
      if (refusal === undefined) keep(lane, [head]);
      else {
        shipment.obstacles.set(head.event, refusal);
        await this.#hold(lane, head, refusal);
      }
    }
    while (pages.size > 0) {
      // Past the end of any one page, that lane may have older rows than the others' pages hold.
      const horizon = Math.min(...[...pages.values()].map((page) => page.at(-1)?.seq ?? 0));
      const rows = [...pages.values()].flat().filter(({ seq }) => seq <= horizon);
      const sent = new Set(await this.#send(shipment, rows));
      for (const [lane, page] of pages) {
        const acked = seqsOf(page.filter((row) => sent.has(row)));
        const head = page[0] as Delivery;
        const obstacle = shipment.obstacles.get(head.event);
        if (obstacle !== undefined) {
          if (acked.length > 0) await this.#next(lane, acked, 0);
          await this.#hold(lane, page.find((row) => !sent.has(row)) ?? head, obstacle);
          pages.delete(lane);
        } else if (head.seq <= horizon) keep(lane, await this.#next(lane, acked, maxBatch.count));
      }
    }
  }

  /** Tries the head of each refused event that is due. It may overlap `clear`, which sends none of theirs. */
  async probe(shipment: Shipment): Promise<void> {
    const heads: Delivery[] = [];
    for (const event of this.#refusals.takeDue()) {
      const [head] = await this.#next(prefix + event, [], 1);
      if (head === undefined) this.#refusals.lift(event);
      else heads.push(head);
    }
    for (const { event, seq } of await this.#send(shipment, heads)) await this.#next(prefix + event, [seq], 0);
    for (const { event } of heads)
      if (shipment.obstacles.get(event)?.isUnroutable !== false) this.#refusals.lift(event);
  }

  /** Buries what is past its TTL and, with no fault, what nobody came for. Resolves to whether more may be overdue. */
  async expire(): Promise<boolean> {
    const { store, settings } = this.#pipeline;
    const reason = reasonFor({ kind: "unrouted", olderThanMs: settings.unroutedTtlMs });
    const letters: NewDeadLetter[] = [];
    const old = (await store.holds.list(1)).filter(({ ageMs }) => ageMs >= settings.unroutedTtlMs);
    for (const lane of await this.#lanes()) {
      await sweep(this.#pipeline, { kind: "destination", destination: lane, onlyExpired: true });
      if (!this.#recorded.get(lane)?.isUnroutable || !old.some((hold) => hold.lane === lane)) continue;
      for (const row of await this.#next(lane, [], expiryBatch)) {
        const since = (await store.reports.find(row.id)).find((sighting) => sighting.lane === lane)?.since;
        if (since === undefined || Date.now() - since.getTime() < settings.unroutedTtlMs) break;
        letters.push({ ...letterOf(this.#pipeline, brokerDestination, row, reason), fault: undefined });
      }
    }
    await this.#bury(letters);
    return letters.length > 0;
  }

  /** Resolves to the rows that the broker has confirmed. */
  async #send(shipment: Shipment, rows: readonly Delivery[]): Promise<Delivery[]> {
    const { app, settings } = this.#pipeline;
    const letters: NewDeadLetter[] = [];
    const live = rows.filter((row) => {
      const reason = whyOverdue(row, settings);
      if (reason !== undefined) letters.push(letterOf(this.#pipeline, brokerDestination, row, reason));
      return reason === undefined;
    });
    const pairs = live.sort((one, other) => one.seq - other.seq).map((row) => ({ row, message: toBroker(app, row) }));
    try {
      await shipment.send(pairs.map(({ message }) => message));
    } finally {
      this.#refusals.learn(shipment.obstacles);
      const doubted = pairs.filter(({ message }) => shipment.doubted.has(message)).map(({ row }) => row);
      await this.#doubt(shipment, doubted, (event) => prefix + event);
    }
    const confirmed: Delivery[] = [];
    for (const { row, message } of pairs) {
      const rejection = shipment.rejected.get(message);
      if (rejection !== undefined) letters.push(letterOf(this.#pipeline, brokerDestination, row, rejection));
      else if (!shipment.left.has(message)) confirmed.push(row);
    }
    await this.#bury(letters);
    return confirmed;
  }

  /** Marks rows that the broker may have though it refused them, so that their outcome stays unknown. */
  async #doubt({ obstacles }: Shipment, rows: readonly Delivery[], laneOf: (event: string) => string): Promise<void> {
    for (const [event, { reason }] of obstacles) {
      const seqs = seqsOf(rows.filter((row) => row.event === event));
      if (seqs.length > 0)
        await this.#pipeline.store.deliveries.recordFailure(laneOf(event), seqs, storable(reason), true);
    }
  }

  /** Leaves the reason for `status()`, once, since a head is looked at many times a second. */
  async #hold(lane: string, { seq }: Delivery, obstacle: Obstacle): Promise<void> {
    const last = this.#recorded.get(lane);
    if (last?.seq === seq && last.reason === obstacle.reason) return;
    await this.#pipeline.store.deliveries.recordFailure(lane, [seq], storable(obstacle.reason), false);
    this.#recorded.set(lane, { ...obstacle, seq });
  }

  async #lanes(): Promise<string[]> {
    return (await this.#pipeline.store.deliveries.destinations()).filter(isEventLane);
  }

  async #owns(lane: string): Promise<boolean> {
    const { owner } = this.#lease;
    if (this.#owners.get(lane) !== owner && !(await this.#pipeline.store.deliveries.acquire(lane, owner))) return false;
    this.#owners.set(lane, owner);
    return true;
  }

  async #next(lane: string, acked: readonly number[], limit: number): Promise<readonly Delivery[]> {
    const { deliveries } = this.#pipeline.store;
    const page = (await this.#owns(lane)) ? await deliveries.next(lane, this.#lease.owner, acked, limit) : undefined;
    if (page !== undefined) return page;
    this.#owners.clear();
    throw new WirepactError("conflict", `Another replica has taken over the deliveries to "${lane}".`);
  }

  async #bury(letters: readonly NewDeadLetter[]): Promise<void> {
    if (letters.length === 0) return;
    await this.#pipeline.store.deadLetters.bury(letters);
    this.#pipeline.logger.error({ count: letters.length, reason: letters[0]?.reason }, "Messages became dead letters.");
  }
}

function seqsOf(rows: readonly Delivery[]): number[] {
  return rows.map(({ seq }) => seq);
}
