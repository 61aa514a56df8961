import { type Owed, type Subscription, vouchMs } from "../../durable/ports/remote.ts";
import { Loop } from "../../flow/loop.ts";
import { pause } from "../../flow/waiting.ts";
import { bounded } from "../bounded.ts";
import type { Reply } from "../peers.ts";
import { type AppRecord, owedBy, parseRecord, rivalsOf, subscriptionsOf } from "../record.ts";
import { usable } from "../sending/resolver.ts";
import { greetPath } from "../wire.ts";
import { fromStore, type Membership, outbid, storeRetryMs } from "./membership.ts";

/** What two apps tell each other: the speaker's subscriptions, and what its store remembers of the hearer's. */
interface Greeting {
  readonly subscriptions: readonly Subscription[];
  readonly remembered: readonly Subscription[];
}

export interface GreeterOptions {
  readonly intervalMs: number;
  /** Whether this process may speak for its app. */
  isTrusted(): boolean;
  /** Writes the app's record. */
  announce(): Promise<void>;
  /** Every app that could be reached knows this one's subscriptions. */
  onGreeted(): void;
}

const askMs = 2000;
const retryMs = 100;
/** A peer that cannot be greeted sees a new record within this long, on the slowest registry. */
const watchLagMs = 700;
/** A subscription older than this is no news, so a plain restart waits for nobody's watch. */
const newMs = 15_000;

/*
 * Settles subscriptions with other apps directly, where the registry cannot. It does not say when a publisher has
 * learned a record, and it does not hold what only a publisher remembers, such as a tombstone from before a wipe.
 * A subscriber greets every running app when it starts, and a publisher greets those whose records its store overrules.
 */
export class Greeter {
  readonly #membership: Membership;
  readonly #options: GreeterOptions;
  readonly #loop: Loop;
  #greeted = new Set<string>();
  #isActive = false;
  #isSweeping = true;
  #hasRenewed = false;
  #failures = 0;
  /** The apps that run, and have not yet answered. */
  readonly awaited = new Set<string>();

  constructor(membership: Membership, options: GreeterOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#loop = new Loop({ step: (signal) => this.#round(signal), outage: membership.registryOutage });
  }

  /** Greets every app afresh. The process must be listed by now, so that one which starts later finds it. */
  greetAll(): void {
    this.#isActive = true;
    this.#isSweeping = true;
    this.#greeted = new Set();
    this.#loop.wake();
  }

  /** A record has changed, so this store may now overrule it. */
  wake(): void {
    this.#loop.wake();
  }

  async answer(origin: string, note: unknown): Promise<Greeting | undefined> {
    const greeting = greetingOf(note);
    if (greeting === undefined) return undefined;
    if (await this.#hear(origin, greeting)) void this.#options.announce();
    return this.#greetingFor(origin);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #round(stopping: AbortSignal): Promise<number> {
    if (!this.#isActive || !this.#options.isTrusted()) return this.#options.intervalMs;
    const { session, host } = this.#membership;
    const greeted = this.#greeted;
    const { records } = await bounded(stopping, (signal) => session.watch(undefined, signal));
    const others = records.map(parseRecord).filter((each) => typeof each === "object" && each.app !== host.app);
    const apps = await fromStore(this.#membership, this, () => this.#appsToGreet(others as AppRecord[]));
    if (apps === undefined) return storeRetryMs;
    this.awaited.clear();
    for (const app of apps.value) this.awaited.add(app);
    const visits = await Promise.allSettled(apps.value.map((app) => this.#visit(app, greeted, stopping)));
    for (const visit of visits) if (visit.status === "rejected") throw visit.reason;
    if (greeted !== this.#greeted || stopping.aborted) return 0;
    if (this.awaited.size > 0) return Math.min(this.#options.intervalMs, retryMs * ++this.#failures);
    this.#failures = 0;
    this.#isSweeping = false;
    this.#options.onGreeted();
    return this.#options.intervalMs;
  }

  /** It also learns what the watch has yet to give: a subscriber that started just now may not have seen this process. */
  async #appsToGreet(records: readonly AppRecord[]): Promise<string[]> {
    const { host } = this.#membership;
    const owed = await host.recallOwed();
    const known = new Map(owed.map(({ destination, event, revision }) => [`${destination} ${event}`, revision]));
    const isNews = ({ destination, event, revision }: Owed): boolean =>
      revision > (known.get(`${destination} ${event}`) ?? -1);
    const news = records.flatMap(({ app, subscriptions }) => owedBy(app, subscriptions)).filter(isNews);
    if (news.length > 0) await host.learn(news);
    const hasNews = this.#isSweeping && (await host.subscriptions()).length > 0;
    const isOverruled = ({ app, subscriptions }: AppRecord): boolean =>
      rivalsOf(subscriptions, entriesOf(app, owed)).length > 0;
    return records
      .filter((each) => (hasNews && !this.#greeted.has(each.app)) || isOverruled(each))
      .map(({ app }) => app);
  }

  /** Replicas share a store, so the first answer serves for all of them. */
  async #visit(app: string, greeted: Set<string>, stopping: AbortSignal): Promise<void> {
    const urls = usable(await bounded(stopping, (signal) => this.#membership.session.endpoints(app, "mesh", signal)));
    const isDone =
      urls.length === 0 || (await fromStore(this.#membership, this, () => this.#greet(app, urls, stopping)))?.value;
    if (!isDone) return;
    greeted.add(app);
    this.awaited.delete(app);
  }

  async #greet(app: string, urls: readonly string[], stopping: AbortSignal): Promise<boolean> {
    const note = await this.#greetingFor(app);
    const replies = urls.map((url) =>
      this.#membership.ask({ app, url, path: greetPath, note, timeoutMs: askMs }, stopping),
    );
    const answer = await Promise.any(replies.map(async (reply) => answerIn(await reply) ?? Promise.reject())).catch(
      () => undefined,
    );
    if (answer !== undefined) {
      await this.#hear(app, answer);
      // What counts is the note that was sent: a replica, or a greeting that crossed it, may have outbid since.
      if (rivalsOf(note.subscriptions, answer.remembered).length === 0) return true;
      await this.#options.announce();
      return false;
    }
    const kinds = (await Promise.all(replies)).map(({ kind }) => kind);
    const isUnversed = kinds.includes("unversed");
    if (!isUnversed && kinds.includes("silent")) return false;
    if (this.#isSweeping) await this.#leaveToWatch(isUnversed, stopping);
    return true;
  }

  /** An app that cannot be greeted may still be running, and then learns from the registry. If it died, its word runs out. */
  async #leaveToWatch(isUnversed: boolean, stopping: AbortSignal): Promise<void> {
    const { host } = this.#membership;
    const active = async (): Promise<Subscription[]> => (await host.subscriptions()).filter(({ isActive }) => isActive);
    if (isUnversed && !this.#hasRenewed) {
      // It will never say which tombstones it remembers. A revision of this moment outranks those of honest clocks.
      for (const { event, revision } of await active()) await host.outbid(event, revision);
      await this.#options.announce();
      this.#hasRenewed = true;
    }
    const isNew = (await active()).some(({ revision }) => revision > Date.now() - newMs);
    if (isNew) await pause(watchLagMs + (isUnversed ? 0 : vouchMs), stopping);
  }

  /** Resolves to whether this app had to raise a revision. */
  async #hear(app: string, { subscriptions, remembered }: Greeting): Promise<boolean> {
    const { host } = this.#membership;
    if (subscriptions.length > 0) await host.learn(owedBy(app, subscriptions));
    return outbid(host, await host.subscriptions(), remembered);
  }

  async #greetingFor(app: string): Promise<Greeting> {
    const { host } = this.#membership;
    return { subscriptions: await host.subscriptions(), remembered: entriesOf(app, await host.recallOwed()) };
  }
}

function entriesOf(app: string, owed: readonly Owed[]): Subscription[] {
  return owed.flatMap(({ destination, ...entry }) => (destination === app ? [entry] : []));
}

function answerIn(reply: Reply): Greeting | undefined {
  return reply.kind === "answered" ? greetingOf(reply.value) : undefined;
}

function greetingOf(note: unknown): Greeting | undefined {
  const given = (note ?? {}) as Partial<Greeting>;
  const [subscriptions, remembered] = [subscriptionsOf(given.subscriptions), subscriptionsOf(given.remembered)];
  return subscriptions && remembered && { subscriptions, remembered };
}
