import { randomUUID } from "node:crypto";
import type { WirepactError } from "../../contract/errors.ts";
import { Wakeup } from "../../flow/waiting.ts";
import type { Desk } from "../receiving/receiver.ts";
import { Advertiser, instanceTtlMs } from "./advertiser.ts";
import { Announcer } from "./announcer.ts";
import { CopyGuard } from "./copy-guard.ts";
import { Greeter } from "./greeter.ts";
import type { Membership } from "./membership.ts";
import { Watcher } from "./watcher.ts";

export interface PresenceOptions {
  readonly url: string;
  readonly announceIntervalMs: number;
  readonly replaceStore: string | undefined;
}

/** How long a start waits for the registry, and then for other processes. */
const waitMs = { registry: 2000, peers: 3500 } as const;

/*
 * A process's place in its cluster. It gets there in steps, each of which needs the one before:
 *
 * 1. The announcer finds that the app's name belongs to this store's id.
 * 2. The advertiser lists the process.
 * 3. The guard finds no earlier process on a copy of the store. Only now does this one answer greetings.
 * 4. The announcer writes the store's subscriptions to the record.
 * 5. The greeter has every running app learn them. Only now, or at the end of the wait, does this one receive.
 *
 * The watch runs throughout, and hastens the repair of a record or catalog that was wiped.
 */
export class Presence implements Desk {
  readonly #membership: Membership;
  readonly #announcer: Announcer;
  readonly #advertiser: Advertiser;
  readonly #guard: CopyGuard;
  readonly #greeter: Greeter;
  readonly #watcher: Watcher;
  readonly #progress = new Wakeup();
  readonly #leaving = new AbortController();
  readonly #reached = new Set<"claimed" | "loaded" | "checked" | "announcing" | "greeted" | "started">();
  #nameConflict: WirepactError | undefined;
  #reported: string | undefined;

  constructor(membership: Membership, { url, announceIntervalMs: intervalMs, replaceStore }: PresenceOptions) {
    this.#membership = membership;
    this.#announcer = new Announcer(membership, {
      intervalMs,
      replaceStore,
      isTrusted: () => this.#reached.has("announcing") && this.#guard.conflict === undefined,
      onClaim: (conflict): void => {
        this.#nameConflict = conflict;
        this.#reached.add("claimed");
        this.#advance();
        this.#advertiser.wake();
      },
    });
    this.#advertiser = new Advertiser({
      session: membership.session,
      instance: { id: randomUUID(), app: membership.host.app, protocol: "mesh", url, ttlMs: instanceTtlMs },
      outage: membership.registryOutage,
      isWanted: () => this.#reached.has("claimed") && this.conflict === undefined,
      onListed: (): void => {
        this.#guard.onListed();
        this.#advance();
      },
    });
    this.#guard = new CopyGuard(membership, {
      url,
      intervalMs,
      onChecked: (): void => {
        this.#reached.add("checked");
        this.#advance();
      },
    });
    this.#greeter = new Greeter(membership, {
      intervalMs,
      isTrusted: () => this.conflict === undefined,
      announce: () => this.#announcer.announce(),
      onGreeted: (): void => {
        this.#reached.add("greeted");
        this.#advance();
      },
    });
    this.#watcher = new Watcher(membership, {
      onLoad: (): void => {
        this.#reached.add("loaded");
        this.#greeter.wake();
        this.#advance();
      },
      onOwnRecord: () => void this.#announcer.announce(),
    });
  }

  /** Another store has the app's name, or an earlier process runs on a copy of this one. */
  get conflict(): WirepactError | undefined {
    return this.#nameConflict ?? this.#guard.conflict;
  }

  get isReady(): boolean {
    return this.#nameConflict === undefined && this.#guard.isReady;
  }

  /** Deliveries wait until publishers know the subscriptions, or a later message could pass an unrouted one of its key. */
  get mayReceive(): boolean {
    return this.#mayAnswer && (this.#reached.has("greeted") || this.#reached.has("started"));
  }

  get #mayAnswer(): boolean {
    return this.#nameConflict === undefined && this.#guard.mayReceive;
  }

  /** Takes the steps, within a bounded time, and ends at `withdraw`. It rejects only for a conflict. */
  async join(): Promise<void> {
    const hasRegistry = await this.#until(() => this.#guard.isListed && this.#reached.has("loaded"), waitMs.registry);
    if (!this.#guard.isListed) this.#guard.onUnlisted();
    const isDone = await this.#until(() => this.#reached.has(hasRegistry ? "greeted" : "checked"), waitMs.peers);
    if (this.conflict !== undefined) throw this.conflict;
    this.#reached.add("started");
    this.#guard.onStarted();
    if (!(hasRegistry && isDone) && !this.#leaving.signal.aborted) void this.#warnOfGap().catch(() => {});
  }

  async announce(): Promise<void> {
    await this.#announcer.announce();
    if (this.#reached.has("announcing")) this.#greeter.greetAll();
  }

  async introduce(): Promise<void> {
    await this.announce();
    this.#reached.delete("greeted");
    const isDone = await this.#until(() => this.#reached.has("greeted"), waitMs.peers);
    if (!isDone && !this.#leaving.signal.aborted) await this.#warnOfGap();
  }

  catchUp(signal: AbortSignal): Promise<void> {
    return this.#watcher.catchUp(signal);
  }

  compare(note: unknown): Promise<object | undefined> {
    return this.#guard.answer(note);
  }

  /** Learning from a greeting must not pass for a whole owed map before the registry has been read. */
  get mayGreet(): boolean {
    return this.#mayAnswer && this.#reached.has("loaded");
  }

  greet(origin: string, note: unknown): Promise<object | undefined> {
    return this.#greeter.answer(origin, note);
  }

  /** Leaves the catalog. The record stays, so peers hold this app's messages. */
  withdraw(deadline: AbortSignal): Promise<void> {
    this.#leaving.abort();
    // Neither may hold up a stop while it waits for a store that is away.
    void Promise.all([this.#guard.stop(), this.#greeter.stop()]);
    return this.#advertiser.stop(deadline);
  }

  async close(): Promise<void> {
    await Promise.all([this.#watcher, this.#announcer, this.#guard, this.#greeter].map((part) => part.stop()));
  }

  async #until(isReached: () => boolean, ms: number): Promise<boolean> {
    const { signal } = this.#leaving;
    const end = performance.now() + ms;
    while (!isReached() && this.conflict === undefined && !signal.aborted && performance.now() < end) {
      await this.#progress.wait(end - performance.now(), signal);
    }
    return isReached();
  }

  #advance(): void {
    const { conflict } = this;
    if (conflict?.message !== this.#reported) {
      this.#reported = conflict?.message;
      this.#advertiser.wake();
      if (this.#reached.has("started")) this.#report(conflict);
    }
    const isCleared = conflict === undefined && this.#guard.isAnnounceable && this.#reached.has("loaded");
    if (isCleared && !this.#reached.has("announcing")) {
      this.#reached.add("announcing");
      void this.announce();
    }
    this.#progress.wake();
  }

  #report(conflict: WirepactError | undefined): void {
    const { logger } = this.#membership.host;
    if (conflict === undefined) logger.info({}, "The app's name belongs to this store again.");
    else logger.error({ err: conflict }, `The mesh has stopped advertising and receiving. ${conflict.message}`);
  }

  async #warnOfGap(): Promise<void> {
    const { host } = this.#membership;
    const apps = [...this.#greeter.awaited];
    if (!(await host.subscriptions()).some(({ isActive }) => isActive)) return;
    const cause = apps.length > 0 ? `no answer came from ${apps.join(", ")}` : "the registry could not be used in time";
    host.logger.warn(
      { apps },
      `App "${host.app}" has started, but ${cause}. A publisher owes it nothing for a new subscription until it has ` +
        "learned of it. This process keeps trying. To leave no gap, name the app in the publisher's expect.",
    );
  }
}
