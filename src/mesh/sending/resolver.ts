import { setMaxListeners } from "node:events";
import { messageOf } from "../../contract/errors.ts";
import type { RemoteHost } from "../../durable/ports/remote.ts";
import type { Outage } from "../../flow/loop.ts";
import { Wakeup } from "../../flow/waiting.ts";
import { bareOrigin, baseUrl } from "../../http/addresses.ts";
import { bounded, registryTimeoutMs } from "../bounded.ts";
import type { Protocol, RegistrySession } from "../registry.ts";

export interface ResolverOptions {
  readonly session: RegistrySession;
  readonly protocol: Protocol;
  /** Keeps the endpoints through a restart. */
  readonly memory?: Pick<RemoteHost, "recallEndpoints" | "rememberEndpoints">;
  readonly outage?: Outage;
}

const cacheMs = 1000;
/** With endpoints to fall back on, a slow registry is waited for only this long. */
const patienceMs = 250;
/** For how long after it is unlisted an endpoint may still be given, while the registry answers. */
export const maxStaleMs = cacheMs + patienceMs;
/** Entries lapse during an outage. For this long after one, an empty list means only that they are not yet renewed. */
const recoveryMs = 5000;
/** For how long an endpoint that has failed is tried last. */
const shunMs = 30_000;

interface Entry {
  urls: readonly string[];
  freshUntil: number;
  registryFault: string | undefined;
  /** The list that the store has, joined. */
  remembered: string | undefined;
  refreshing: Promise<void> | undefined;
  refreshBeganAt: number;
  faultAt: number;
  turn: number;
  readonly shunnedUntil: Map<string, number>;
}

/** Says where an app is now. While the registry is down, it says where the app last was. */
export class Resolver {
  readonly #options: ResolverOptions;
  readonly #entries = new Map<string, Entry>();
  readonly #closing = new AbortController();

  constructor(options: ResolverOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closing.signal);
  }

  /** The endpoints in the order to try them: replicas take turns, and those that failed lately come last. */
  async resolve(app: string, signal?: AbortSignal, timeoutMs = 2 * registryTimeoutMs): Promise<readonly string[]> {
    const entry = this.#entryOf(app);
    if (performance.now() >= entry.freshUntil) {
      entry.refreshing ??= this.#refresh(app, entry).finally(() => {
        entry.refreshing = undefined;
      });
      // A registry that hangs must not slow every send.
      const spareMs = entry.registryFault === undefined ? entry.refreshBeganAt + patienceMs - performance.now() : 0;
      const waitMs = entry.urls.length === 0 ? timeoutMs : Math.min(spareMs, timeoutMs);
      if (waitMs > 0) {
        const refreshed = new Wakeup();
        void entry.refreshing.then(() => refreshed.wake());
        await refreshed.wait(waitMs, signal);
      }
    }
    const now = performance.now();
    for (const [url, until] of entry.shunnedUntil) if (until <= now) entry.shunnedUntil.delete(url);
    const sound = entry.urls.filter((url) => !entry.shunnedUntil.has(url));
    const shunned = [...entry.shunnedUntil.keys()].filter((url) => entry.urls.includes(url));
    const first = entry.turn++ % Math.max(sound.length, 1);
    return [...sound.slice(first), ...sound.slice(0, first), ...shunned];
  }

  /** Moves the endpoint to the very back, and has the next `resolve` ask the registry. */
  failed(app: string, url: string): void {
    const entry = this.#entryOf(app);
    entry.shunnedUntil.delete(url);
    entry.shunnedUntil.set(url, performance.now() + shunMs);
    entry.freshUntil = 0;
  }

  /** Why `resolve` gave no endpoint. */
  explainAbsence(app: string): string {
    const { registryFault } = this.#entryOf(app);
    if (registryFault === undefined) return `App "${app}" has no live instance.`;
    return `No address of app "${app}" is known, and the registry is failing: ${registryFault}`;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#entries.values()].map(({ refreshing }) => refreshing));
  }

  async #refresh(app: string, entry: Entry): Promise<void> {
    const { session, protocol, memory, outage } = this.#options;
    entry.refreshBeganAt = performance.now();
    try {
      const listed = await bounded(this.#closing.signal, (signal) => session.endpoints(app, protocol, signal));
      const urls = usable(listed, protocol);
      if (urls.length > 0 || performance.now() > entry.faultAt + recoveryMs) entry.urls = urls;
      // An instance that has left and comes back at the same address has a clean record.
      for (const url of entry.shunnedUntil.keys()) if (!entry.urls.includes(url)) entry.shunnedUntil.delete(url);
      entry.registryFault = undefined;
      outage?.recovered(entry);
      await this.#remember(app, entry);
    } catch (error) {
      if (this.#closing.signal.aborted) return;
      entry.registryFault = messageOf(error);
      entry.faultAt = performance.now();
      outage?.failed(entry, error);
      if (entry.urls.length === 0 && memory) entry.urls = usable(await memory.recallEndpoints(app).catch(() => []));
    }
    entry.freshUntil = entry.urls.length === 0 ? 0 : performance.now() + cacheMs;
  }

  /** If the store is away, the next refresh tries again. */
  async #remember(app: string, entry: Entry): Promise<void> {
    const joined = entry.urls.join();
    if (joined === "" || joined === entry.remembered) return;
    entry.remembered = await this.#options.memory?.rememberEndpoints(app, entry.urls).then(
      () => joined,
      () => undefined,
    );
  }

  #entryOf(app: string): Entry {
    const entry = this.#entries.get(app) ?? {
      urls: [],
      freshUntil: 0,
      registryFault: undefined,
      remembered: undefined,
      refreshing: undefined,
      refreshBeganAt: 0,
      faultAt: Number.NEGATIVE_INFINITY,
      turn: Math.floor(Math.random() * 1000),
      shunnedUntil: new Map(),
    };
    this.#entries.set(app, entry);
    return entry;
  }
}

export function usable(urls: readonly string[], protocol: Protocol = "mesh"): string[] {
  const addressOf = protocol === "mesh" ? baseUrl : bareOrigin;
  return [...new Set(urls.flatMap((url) => addressOf(url) ?? []))].sort();
}
