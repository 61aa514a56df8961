import { quote } from "../../contract/errors.ts";
import type { Owed } from "../../durable/ports/remote.ts";
import { Loop } from "../../flow/loop.ts";
import { bounded } from "../bounded.ts";
import { owedBy, parseRecord } from "../record.ts";
import type { StoredRecord } from "../registry.ts";
import { fromStore, type Membership, storeRetryMs } from "./membership.ts";

export interface WatcherOptions {
  /** The store has learned all that the registry holds. */
  onLoad(): void;
  /** This app's own record has been changed or removed. */
  onOwnRecord(): void;
}

/** Even a registry whose watch does not block cannot make the loop spin. */
const restMs = 10;

/** Feeds other apps' records to the owed map. A record that disappears tells it nothing. */
export class Watcher {
  readonly #membership: Membership;
  readonly #options: WatcherOptions;
  readonly #loop: Loop;
  #cursor: string | undefined;
  /** The text of each record as it was last learned. */
  #learned: ReadonlyMap<string, string> | undefined;
  readonly #faulty = new Set<string>();

  constructor(membership: Membership, options: WatcherOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#loop = new Loop({ step: (signal) => this.#round(signal), outage: membership.registryOutage });
  }

  /** Reads without waiting for the watch. If the registry is away, the watch says so, and delivery goes on. */
  async catchUp(stopping: AbortSignal): Promise<void> {
    const { session, host } = this.#membership;
    const snapshot = await bounded(stopping, (signal) => session.watch(undefined, signal)).catch(() => undefined);
    const owed = this.#newsIn(snapshot?.records ?? []);
    if (owed.length > 0) await host.learn(owed);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #round(stopping: AbortSignal): Promise<number> {
    const { session, host } = this.#membership;
    // After a failure there is no cursor, so the next round does not block and recovery is seen at once.
    const since = this.#cursor;
    this.#cursor = undefined;
    const { records, cursor } = await session.watch(since, stopping);
    const before = this.#learned;
    const owed = this.#newsIn(records);
    const hasNews = before === undefined || owed.length > 0;
    if (hasNews && !(await fromStore(this.#membership, this, () => host.learn(owed)))) return storeRetryMs;
    this.#cursor = cursor;
    this.#learned = new Map(records.map(({ app, text }) => [app, text]));
    const own = this.#learned.get(host.app);
    if (own === undefined || own !== before?.get(host.app)) this.#options.onOwnRecord();
    this.#options.onLoad();
    return restMs;
  }

  #newsIn(records: readonly StoredRecord[]): Owed[] {
    return records
      .filter(({ app, text }) => app !== this.#membership.host.app && text !== this.#learned?.get(app))
      .flatMap((record) => this.#owedBy(record));
  }

  #owedBy(stored: StoredRecord): Owed[] {
    const record = parseRecord(stored);
    if (typeof record === "object") {
      this.#faulty.delete(stored.app);
      return owedBy(record.app, record.subscriptions);
    }
    if (!this.#faulty.has(stored.app)) {
      this.#faulty.add(stored.app);
      this.#membership.host.logger.warn({}, `The registry's record for ${quote(stored.app)} is skipped: ${record}.`);
    }
    return [];
  }
}
