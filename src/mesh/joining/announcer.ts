import { isWirepactError, quote, WirepactError } from "../../contract/errors.ts";
import type { Subscription } from "../../durable/ports/remote.ts";
import { Loop } from "../../flow/loop.ts";
import { bounded } from "../bounded.ts";
import { merge, parseRecord, renewed, supersede } from "../record.ts";
import { fromStore, type Membership, outbid, storeRetryMs } from "./membership.ts";

export interface AnnouncerOptions {
  readonly intervalMs: number;
  readonly replaceStore: string | undefined;
  /** Until the store is known not to be a copy, it changes no record that already has its id. */
  isTrusted(): boolean;
  /** Hears after each round whether the app's name belongs to this store, or else the conflict. */
  onClaim(conflict: WirepactError | undefined): void;
}

/** Keeps the app's record in the registry in step with its store. */
export class Announcer {
  readonly #membership: Membership;
  readonly #options: AnnouncerOptions;
  readonly #loop: Loop;
  #waiting: (() => void)[] = [];
  #isKeepingUp = true;
  #hasWritten = false;

  constructor(membership: Membership, options: AnnouncerOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#loop = new Loop({ step: (signal) => this.#round(signal), outage: membership.registryOutage });
  }

  /** Resolves once a round that began after this call has ended, or at once if rounds are failing. */
  announce(): Promise<void> {
    this.#loop.wake();
    return this.#isKeepingUp ? new Promise((resolve) => this.#waiting.push(resolve)) : Promise.resolve();
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    this.#isKeepingUp = false;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  async #round(stopping: AbortSignal): Promise<number> {
    const waiting = this.#waiting.splice(0);
    let isDone = false;
    try {
      const { host } = this.#membership;
      for (let isOutbid = true; isOutbid; ) {
        const own = await fromStore(this.#membership, this, () => host.subscriptions());
        if (own === undefined) return storeRetryMs;
        const claim = await bounded(stopping, (signal) => this.#write(own.value, signal));
        const isConflict = isWirepactError(claim);
        this.#options.onClaim(isConflict ? claim : undefined);
        const raised = await fromStore(this.#membership, this, () => outbid(host, own.value, isConflict ? [] : claim));
        if (raised === undefined) return storeRetryMs;
        isOutbid = raised.value;
      }
      isDone = true;
      return this.#options.intervalMs;
    } finally {
      this.#isKeepingUp = isDone;
      if (!isDone) waiting.push(...this.#waiting.splice(0));
      for (const resolve of waiting) resolve();
    }
  }

  /**
   * Gives the entries that the store must answer for, or the conflict. A lost race means that a replica has just
   * written, so the next try merges with what it wrote.
   */
  async #write(own: readonly Subscription[], signal: AbortSignal): Promise<WirepactError | readonly Subscription[]> {
    const { session, host } = this.#membership;
    for (let tries = 0; tries < 10; tries++) {
      const stored = await session.read(host.app, signal);
      const record = stored && parseRecord(stored);
      let earlier: readonly Subscription[] = [];
      if (typeof record === "object") {
        if (record.store === host.storeId && !this.#options.isTrusted()) return [];
        if (record.store === host.storeId)
          earlier = this.#hasWritten ? record.subscriptions : renewed(record.subscriptions);
        else if (record.store === this.#options.replaceStore) earlier = supersede(record.subscriptions, own);
        else return this.#conflictWith(record.store);
      }
      const text = JSON.stringify({ app: host.app, store: host.storeId, subscriptions: merge([...earlier, ...own]) });
      if (text !== stored?.text && !(await session.swap(host.app, text, stored?.version, signal))) continue;
      this.#hasWritten = true;
      return earlier;
    }
    throw new WirepactError("unavailable", `The record of app "${host.app}" changed under ten writes in a row.`);
  }

  #conflictWith(otherStore: string): WirepactError {
    const { cluster, host } = this.#membership;
    return new WirepactError(
      "conflict",
      `App "${host.app}" of cluster "${cluster}" belongs to store ${quote(otherStore)}, but this process has store ` +
        `${quote(host.storeId)}. Replicas must share one store, and other apps need other names. If the old store ` +
        `is gone for good, give mesh() the option replaceStore: ${quote(otherStore)}.`,
    );
  }
}
