import { Loop, type Outage } from "../../flow/loop.ts";
import { bounded } from "../bounded.ts";
import type { Instance, RegistrySession } from "../registry.ts";

/** For how long a process that has died stays listed. */
export const instanceTtlMs = 10_000;

export interface AdvertiserOptions {
  readonly session: RegistrySession;
  readonly instance: Instance;
  readonly outage: Outage;
  isWanted(): boolean;
  /** The instance has entered the catalog, or is back after it may have been missing. */
  onListed(): void;
}

/** Keeps one instance in the catalog for as long as it is wanted there, even if the catalog is wiped. */
export class Advertiser {
  readonly #options: AdvertiserOptions;
  readonly #loop: Loop;
  /** It is set before registering, since a call that fails may still have taken effect. */
  #mayBeListed = false;
  #listedUntil = 0;

  constructor(options: AdvertiserOptions) {
    this.#options = options;
    const step = async (stopping: AbortSignal): Promise<number> => {
      await bounded(stopping, (signal) => (options.isWanted() ? this.#list(signal) : this.#unlist(signal)));
      return options.instance.ttlMs / 3;
    };
    this.#loop = new Loop({ step, outage: options.outage });
  }

  wake(): void {
    this.#loop.wake();
  }

  /** Leaves the catalog. If the registry is away, the entry lapses by itself. */
  async stop(deadline: AbortSignal): Promise<void> {
    await this.#loop.stop();
    // A stop with no time to drain still gets a moment for this, which spares peers a dead address.
    const signal = deadline.aborted ? AbortSignal.timeout(100) : deadline;
    await bounded(signal, (limited) => this.#unlist(limited)).catch(() => {});
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { session, instance, onListed } = this.#options;
    const askedAt = performance.now();
    if (!(this.#mayBeListed && (await session.heartbeat(instance, signal)))) {
      this.#listedUntil = 0;
      this.#mayBeListed = true;
      await session.register(instance, signal);
    }
    if (performance.now() >= this.#listedUntil) onListed();
    this.#listedUntil = askedAt + instance.ttlMs;
  }

  async #unlist(signal: AbortSignal): Promise<void> {
    if (this.#mayBeListed) await this.#options.session.deregister(this.#options.instance, signal);
    this.#mayBeListed = false;
  }
}
