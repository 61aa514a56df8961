import { after } from "../../examples/orders/database.ts";
import type { Random } from "../random.ts";
import { type Fate, keyCount } from "../topology.ts";
import type { Note, Send } from "./business.ts";
import { trueNow } from "./clock.ts";
import type { ReplicaDatabase } from "./database.ts";
import { dealer, plannedFailure } from "./fates.ts";
import type { ReplicaSettings } from "./protocol.ts";

const tickMs = 20;
export const countSql = `INSERT INTO counters VALUES ($1, $2)
  ON CONFLICT (key) DO UPDATE SET seq = counters.seq + excluded.seq RETURNING seq AS id`;

/** Publishes orders at a steady rate. What cannot be published within a second of its time is skipped. */
export class Load {
  rate = 0;
  readonly #db: ReplicaDatabase;
  readonly #send: Send;
  readonly #settings: ReplicaSettings;
  readonly #random: Random;
  readonly #nextFate: () => Fate;
  readonly #open = new Set<Promise<unknown>>();
  #count = 0;
  #due = 0;
  #blockers = 0;
  #tickedAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  constructor(db: ReplicaDatabase, send: Send, settings: ReplicaSettings, random: Random) {
    this.#db = db;
    this.#send = send;
    this.#settings = settings;
    this.#random = random;
    this.#nextFate = dealer(settings.store.kind, random);
  }

  start(): void {
    this.#timer = setInterval(() => this.#tick(), tickMs);
  }

  /** Publishes a message whose handlers block the event loop, and tries until that has committed. */
  addBlocker(): void {
    this.#blockers++;
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all(this.#open);
  }

  #tick(): void {
    const now = performance.now();
    this.#due = Math.min(this.rate, this.#due + ((now - this.#tickedAt) * this.rate) / 1000);
    this.#tickedAt = now;
    // On PostgreSQL each takes a connection from the pool that handlers use too.
    const mostOpen = this.#settings.store.kind === "sqlite" ? 256 : 3;
    while (this.#due > 0 && this.#open.size < mostOpen) {
      const size = this.#random.between(1, 5);
      this.#due -= size;
      const fates = Array.from({ length: size }, () => this.#nextFate());
      const delayMs = this.#random.chance(0.03) ? this.#random.between(1, 1000) : undefined;
      this.#track(this.#publish(fates, delayMs));
    }
    for (; this.#blockers > 0; this.#blockers--) {
      this.#track(this.#publish(["blocking"]).catch(() => this.addBlocker()));
    }
  }

  #track(publishing: Promise<unknown>): void {
    // Whether one that rejects has committed is for the `sent` table to say.
    const done: Promise<unknown> = publishing.catch(() => {}).finally(() => this.#open.delete(done));
    this.#open.add(done);
  }

  /** Both replicas use every key. The lock on its counter makes one commit before the other publishes. */
  #publish(fates: readonly Fate[], delayMs?: number): Promise<unknown> {
    const size = fates.length;
    const random = this.#random;
    const { app: origin, name } = this.#settings;
    const key = `k${random.between(1, keyCount)}`;
    const rollsBack = random.chance(0.03);
    const drafts = fates.map((fate) => ({ uid: `${name}:${++this.#count}`, fate }));
    return this.#db.transaction((tx) => {
      const sent = after(this.#db.insert(tx, countSql, key, size), (last) => {
        const notes = drafts.map((draft, index): Note => {
          const seq = delayMs === undefined ? last - size + 1 + index : null;
          return { ...draft, origin, key, seq, sentAt: trueNow() };
        });
        return this.#send(tx, notes, delayMs);
      });
      return after(sent, () => {
        if (rollsBack) throw plannedFailure;
      });
    });
  }
}
