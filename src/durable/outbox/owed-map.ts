import { Loop } from "../../flow/loop.ts";
import type { Lease } from "../lease.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import { type Owed, type RemoteLink, vouchMs } from "../ports/remote.ts";

/** A subscription that is older than this when it is first learned may have been passed by. */
const lateMs = 5000;

/*
 * The owed map counts as current only while a process that follows the registry keeps saying so. A new subscriber that
 * gets no answer from an app outwaits that word. So what is published after its start, while the publisher's mesh is
 * dead or blocked, is held until the registry has been read again.
 */
export class OwedMap {
  readonly #pipeline: Pipeline;
  readonly #lease: Lease;
  readonly #remote: () => RemoteLink | undefined;
  readonly #onChange: () => void;
  readonly #late = new Set<string>();
  #loop: Loop | undefined;
  #vouchedAt: number | undefined;
  #isStopped = false;

  /** `onChange` hears when messages that wait may now have somewhere to go. */
  constructor(pipeline: Pipeline, lease: Lease, remote: () => RemoteLink | undefined, onChange: () => void) {
    this.#pipeline = pipeline;
    this.#lease = lease;
    this.#remote = remote;
    this.#onChange = onChange;
  }

  /** The first call gives all that the remote knows. */
  async learn(owed: readonly Owed[]): Promise<void> {
    const { app, store, outage } = this.#pipeline;
    const others = owed.filter(({ destination }) => destination !== app);
    if (this.#loop !== undefined && !this.#hasLapsed) await this.#warnOfLate(others);
    await store.routes.learn(others);
    if (this.#loop === undefined) await this.#vouch();
    if (!this.#isStopped) this.#loop ??= new Loop({ step: (signal) => this.#round(signal), outage });
    this.#onChange();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#loop?.stop();
  }

  get #hasLapsed(): boolean {
    return performance.now() - (this.#vouchedAt ?? 0) > vouchMs;
  }

  async #round(stopping: AbortSignal): Promise<number> {
    const hadLapsed = this.#hasLapsed;
    if (hadLapsed) await this.#remote()?.catchUp?.(stopping);
    if (!stopping.aborted) await this.#vouch();
    if (hadLapsed) this.#onChange();
    return idleMs;
  }

  #vouch(): Promise<void> {
    this.#vouchedAt = performance.now();
    return this.#pipeline.store.routes.vouch(this.#lease.owner, vouchMs);
  }

  async #warnOfLate(owed: readonly Owed[]): Promise<void> {
    const { store, logger } = this.#pipeline;
    const nameOf = ({ destination, event }: Owed): string => `${destination} ${event}`;
    const old = owed.filter(({ isActive, revision }) => isActive && revision < Date.now() - lateMs);
    const known = new Set(old.length === 0 ? [] : (await store.routes.owed()).map(nameOf));
    for (const entry of old) {
      if (known.has(nameOf(entry)) || this.#late.has(nameOf(entry))) continue;
      this.#late.add(nameOf(entry));
      const { destination, event, revision } = entry;
      logger.warn(
        { destination, event },
        `App "${destination}" subscribed to ${event} at ${new Date(revision).toISOString()}, but the registry did not ` +
          "say so until now. If this app has published that since, it may have missed some. To leave no gap, name it in expect.",
      );
    }
  }
}
