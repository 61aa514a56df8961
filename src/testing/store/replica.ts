import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Claimed, Delivery, InboxRow, Lane, Outgoing, Settlement } from "../../durable/ports/rows.ts";
import type { AppStore, Rerouting, Store } from "../../durable/ports/store.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { until } from "../scenario.ts";
import { hour, placed } from "./samples.ts";

/** An empty database made for one scenario. */
export interface StoreFixture {
  /** A new store on that database, as another process would have. */
  connect(): StoreConnection | Promise<StoreConnection>;
  dispose?(): void | Promise<void>;
}

export interface StoreConnection {
  readonly store: Store;
  /** Runs work in a transaction, as a user would. The work returns a promise only if the store is asynchronous. */
  transaction(work: (tx: unknown) => unknown): Promise<unknown>;
  /** A handle of the same kind as `tx` that is not in a transaction. */
  readonly idleHandle: unknown;
}

/** `shop` is a replica of the app "shop", and `open` gives another, or one of another app. */
export type StoreScenarios = Readonly<
  Record<string, (shop: Replica, open: (app?: string) => Promise<Replica>) => Promise<void>>
>;

/** One process's view of a store, with the steps that scenarios share. */
export class Replica {
  readonly owner: string = randomUUID();
  readonly connection: StoreConnection;
  readonly view: AppStore;

  constructor(connection: StoreConnection, view: AppStore) {
    this.connection = connection;
    this.view = view;
  }

  /** Becomes a live instance that handles the lanes. */
  async join(...lanes: Lane[]): Promise<this> {
    await this.view.instances.join(this.owner, lanes, hour);
    await this.view.routes.record(lanes);
    await this.reroute();
    return this;
  }

  /** Lets its lease lapse. With a survivor, it is then reaped. */
  async lapse(survivor?: Replica): Promise<void> {
    const { instances } = await this.view.reports.status();
    await this.view.instances.renew(this.owner, 1);
    await until(async () => (await this.view.reports.status()).instances < instances);
    if (survivor !== undefined) assert.equal(await survivor.view.instances.renew(survivor.owner, hour), true);
  }

  async publish(messages: readonly Outgoing[]): Promise<void> {
    await this.view.outbox.append(messages, true);
    await this.relay();
  }

  /** Relays until nothing is due, and gives the wait until more is. */
  relay(): Promise<number> {
    return until(() => this.view.outbox.relay());
  }

  /** Reroutes all that can be. */
  reroute(): Promise<Rerouting> {
    return until(async () => {
      const left = await this.view.routes.reroute();
      return !left.hasMore && left;
    });
  }

  receive(stored: readonly Outgoing[]): Promise<void> {
    return this.view.inbox.receive(stored, false);
  }

  exchange(settlements: readonly Settlement[], limit = 0, lane = placed, suspects = false): Promise<Claimed> {
    return this.view.inbox.exchange(lane, this.owner, settlements, { limit, suspects });
  }

  async claim(lane = placed, limit = 100): Promise<readonly InboxRow[]> {
    return (await this.exchange([], limit, lane)).rows;
  }

  async claimOne(lane = placed, suspects = false): Promise<InboxRow> {
    const [row] = (await this.exchange([], 1, lane, suspects)).rows;
    assert.ok(row, "There was no row to claim.");
    return row;
  }

  /** Handles everything that is due in a lane, one row at a time, and gives the ids in order. */
  async drain(lane = placed): Promise<string> {
    const [row] = await this.claim(lane, 1);
    if (row === undefined) return "";
    await this.exchange([{ kind: "handled", seq: row.seq }], 0, lane);
    return row.id + (await this.drain(lane));
  }

  transact(seq: number, work: (tx: unknown) => unknown, cancellation = new Cancellation()): Promise<unknown> {
    return this.view.inbox.transact({ lane: placed, owner: this.owner, seq, timeoutMs: 60_000, cancellation, work });
  }

  /** Takes a destination's lane, and gives its next batch. */
  async batch(destination = "billing", acked: readonly number[] = [], limit = 100): Promise<readonly Delivery[]> {
    assert.equal(await this.view.deliveries.acquire(destination, this.owner), true);
    const batch = await this.view.deliveries.next(destination, this.owner, acked, limit);
    assert.ok(batch, "The lane's owner was given no batch.");
    return batch;
  }

  /** Where a message is, each place as "stage state". Its dedup row is left out. */
  async places(id: string): Promise<string[]> {
    const found = await this.view.reports.find(id);
    return found.flatMap(({ stage, state }) => (stage === "ingress" ? [] : `${stage} ${state}`)).sort();
  }
}
