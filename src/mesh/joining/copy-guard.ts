import { WirepactError } from "../../contract/errors.ts";
import { Loop } from "../../flow/loop.ts";
import { baseUrl } from "../../http/addresses.ts";
import { bounded } from "../bounded.ts";
import { usable } from "../sending/resolver.ts";
import { comparePath } from "../wire.ts";
import { instanceTtlMs } from "./advertiser.ts";
import { fromStore, type Membership, storeRetryMs } from "./membership.ts";

/** What a process tells another of its app about itself. */
interface Standing {
  readonly store: string;
  readonly instance: string;
  readonly url: string;
  readonly state: "starting" | "running" | "refused";
  readonly startedAt: number;
}

export interface CopyGuardOptions {
  readonly url: string;
  readonly intervalMs: number;
  /** A check has ended. */
  onChecked(): void;
}

/** `clear`: it is no reason to refuse this process. */
type Finding = "shares" | "clear" | "silent" | "outranks";

const askMs = 1000;
const retryMs = 250;
/** The most questions that one check puts to this process's own address. */
const maxOwnAsks = 8;
/** When the registry is back, every running process is listed again within this long. */
const relistMs = 1500;

/*
 * Keeps a process on a copy of the app's store from receiving. A copy has the same store id, but lacks every instance
 * that joined after it was made. So a process asks the app's other processes whether their store has its instance.
 *
 * It is listed before it looks for them, so of two that start together at least one finds the other. One that is asked
 * by a process that outranks it asks back, and only an asker ever refuses itself. A refusal outlasts the rival, since
 * a copy must not take over when the real app restarts. It ends only if that rival turns out to share the store.
 *
 * Replicas behind a load balancer, or in node:cluster, have one address, and a question reaches any of them. So that
 * address is asked several times in every check, and is never cleared or asked back.
 */
export class CopyGuard {
  readonly #membership: Membership;
  readonly #options: CopyGuardOptions;
  readonly #loop: Loop;
  readonly #startedAt = Date.now();
  /** Addresses that need not be asked again, unless they ask first. */
  readonly #cleared = new Set<string>();
  readonly #askers = new Set<string>();
  #rival: { readonly url: string; readonly instance: string; readonly conflict: WirepactError } | undefined;
  #hasStarted = false;
  /** `presumed`: the registry is down, and no process at a remembered address objects. */
  #trust: "none" | "presumed" | "admitted" = "none";
  #listedAt: number | undefined;
  #graceMs = 0;
  #hasWarned = false;

  constructor(membership: Membership, options: CopyGuardOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#loop = new Loop({ step: (signal) => this.#round(signal), outage: membership.registryOutage });
  }

  get conflict(): WirepactError | undefined {
    return this.#rival?.conflict;
  }

  get isReady(): boolean {
    return this.#rival === undefined && this.#trust !== "none";
  }

  /** Once it is listed, any sender may find it, so a presumption is no longer enough. */
  get mayReceive(): boolean {
    return this.isReady && (this.#trust === "admitted" || this.#listedAt === undefined);
  }

  get isListed(): boolean {
    return this.#listedAt !== undefined;
  }

  /** A silent replica delays receiving, but not the app's subscriptions: what is owed can wait at its publisher. */
  get isAnnounceable(): boolean {
    return this.#trust === "admitted" || this.#hasWarned;
  }

  /** The process has entered the catalog, or is back in it. Others may have started unseen meanwhile. */
  onListed(): void {
    this.#listedAt ??= performance.now();
    this.#cleared.clear();
    this.#loop.wake();
  }

  /** The start goes on without the registry. */
  onUnlisted(): void {
    this.#graceMs = relistMs;
    this.#loop.wake();
  }

  onStarted(): void {
    this.#hasStarted = true;
  }

  async answer(note: unknown): Promise<object | undefined> {
    const asker = standingOf(note);
    if (asker === undefined) return undefined;
    const hasInstance = await this.#membership.host.hasInstance(asker.instance);
    const own = this.#standing();
    if (asker.url !== own.url && outranks(asker, own)) {
      this.#askers.add(asker.url);
      this.#loop.wake();
    }
    return { ...own, hasInstance };
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #round(stopping: AbortSignal): Promise<number> {
    const listedForMs = this.#listedAt === undefined ? undefined : performance.now() - this.#listedAt;
    if (listedForMs === undefined && this.#graceMs === 0) return Number.POSITIVE_INFINITY;
    const others = await this.#others(listedForMs !== undefined, stopping);
    const findings = await fromStore(this.#membership, this, () =>
      Promise.all(others.map((url) => this.#compare(url, stopping))),
    );
    if (stopping.aborted) return 0;
    if (findings === undefined) return storeRetryMs;
    if (this.#askers.size > 0) return 0;
    const isSilent = findings.value.includes("silent");
    const isEarly = listedForMs !== undefined && listedForMs < this.#graceMs;
    if (this.#rival === undefined && this.#trust !== "admitted" && !isEarly) {
      if (listedForMs === undefined) this.#trust = "presumed";
      else if (!isSilent || findings.value.includes("shares") || listedForMs > instanceTtlMs) this.#trust = "admitted";
      else this.#warnOfSilence();
    }
    this.#options.onChecked();
    if (this.#trust !== "admitted" && this.#rival === undefined && listedForMs !== undefined) return retryMs;
    return Math.min(this.#options.intervalMs, isSilent ? askMs : Number.POSITIVE_INFINITY);
  }

  /** The addresses to ask. The store keeps the list, so that a copy of it knows them with the registry down. */
  async #others(isListed: boolean, stopping: AbortSignal): Promise<string[]> {
    const { session, host } = this.#membership;
    let urls = (await fromStore(this.#membership, this, () => host.recallEndpoints(host.app)))?.value ?? [];
    const own = this.#options.url;
    let sharers = 0;
    if (isListed) {
      const entries = await bounded(stopping, (signal) => session.endpoints(host.app, "mesh", signal));
      // A refused process is not listed itself.
      sharers = entries.filter((url) => url === own).length - (this.#rival === undefined ? 1 : 0);
      const listed = usable(entries);
      if (listed.join() !== urls.join()) {
        await fromStore(this.#membership, this, () => host.rememberEndpoints(host.app, listed));
      }
      urls = listed;
    }
    for (const url of this.#cleared) if (!urls.includes(url)) this.#cleared.delete(url);
    const others = new Set([...urls.filter((url) => !this.#cleared.has(url)), ...this.#askers]);
    this.#askers.clear();
    others.delete(own);
    return [...others, ...Array<string>(sharers > 0 ? Math.min(2 * (sharers + 1), maxOwnAsks) : 0).fill(own)];
  }

  async #compare(url: string, signal: AbortSignal): Promise<Finding> {
    const { host, ask } = this.#membership;
    const own = this.#standing();
    // Only an instance that this store has both before and after the question can be missed by another's.
    if (!(await host.hasInstance(own.instance))) return "silent";
    const isShared = url === own.url;
    const question = { app: host.app, url, path: comparePath, note: own, timeoutMs: askMs, isLast: isShared };
    const reply = await ask(question, signal);
    if (reply.kind === "silent") return "silent";
    if (reply.kind === "unversed") this.#cleared.add(url);
    if (reply.kind !== "answered") return "clear";
    const other = standingOf(reply.value);
    if (other === undefined || other.instance === own.instance) return "clear";
    if (!outranks(other, own)) {
      this.#cleared.add(url);
      return "clear";
    }
    if ((reply.value as { hasInstance?: unknown }).hasInstance === true) {
      this.#cleared.add(url);
      if (isShared ? this.#rival?.instance === other.instance : this.#rival?.url === url) this.#rival = undefined;
      return other.state === "running" ? "shares" : "clear";
    }
    if (!(await host.hasInstance(own.instance))) return "silent";
    this.#rival ??= { url, instance: other.instance, conflict: this.#conflictWith(url) };
    return "outranks";
  }

  #standing(): Standing {
    const { host } = this.#membership;
    const state = this.#rival ? "refused" : this.#hasStarted || this.#trust !== "none" ? "running" : "starting";
    const { url } = this.#options;
    return { store: host.storeId, instance: host.instanceId(), url, state, startedAt: this.#startedAt };
  }

  #warnOfSilence(): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    const { host } = this.#membership;
    host.logger.warn(
      {},
      `Another process of app "${host.app}" does not say whether it shares this store. This one will receive when it ` +
        `does or is gone, and in ${instanceTtlMs / 1000} s at most.`,
    );
  }

  #conflictWith(url: string): WirepactError {
    const { cluster, host } = this.#membership;
    return new WirepactError(
      "conflict",
      `App "${host.app}" of cluster "${cluster}" already runs at ${url}, on another database with the same store id. ` +
        "One of the two is a copy, and each would get only some of the messages. Give replicas the same database, " +
        "and a copy a cluster of its own. To move to this database, stop the other processes, then start this one.",
    );
  }
}

const ranks = { running: 0, starting: 1, refused: 2 } as const;

/** A running process outranks a starting one whatever their clocks say. Different store ids are the record's matter. */
function outranks(one: Standing, other: Standing): boolean {
  if (one.store !== other.store || one.state === "refused") return false;
  const order = ranks[one.state] - ranks[other.state] || one.startedAt - other.startedAt;
  return order === 0 ? one.instance < other.instance : order < 0;
}

function standingOf(note: unknown): Standing | undefined {
  const { store, instance, url, state, startedAt } = (note ?? {}) as Standing;
  const isSound =
    [store, instance, url, state].every((text) => typeof text === "string" && /^[!-~]{1,300}$/.test(text)) &&
    baseUrl(url) !== undefined &&
    Object.hasOwn(ranks, state) &&
    Number.isFinite(startedAt);
  return isSound ? { store, instance, url, state, startedAt } : undefined;
}
