import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Status } from "wirepact/durable";
import { Books } from "./books.ts";
import { buildReplica } from "./build.ts";
import type { History } from "./checker.ts";
import { Infrastructure } from "./infrastructure.ts";
import type { Options } from "./options.ts";
import { Replica } from "./processes.ts";
import { Random } from "./random.ts";
import { type AppName, apps, librariesOn, routes } from "./topology.ts";

const drainMs = 60_000;
/** Short enough for the table of received ids to reach its full size early in a soak. */
const soakDedupWindowMs = 30_000;

/** Three apps with two replicas each, and all that they need. */
export class System {
  readonly infrastructure: Infrastructure;
  readonly replicas: Replica[] = [];
  readonly books = new Map<AppName, Books>();
  readonly crashes: string[] = [];
  readonly #options: Options;
  readonly #folder: string;
  readonly #log: number;
  /** Everything that was published up to this time has arrived. */
  #settledThrough = 0;

  constructor(options: Options, folder: string) {
    this.infrastructure = new Infrastructure(options, folder);
    this.#options = options;
    this.#folder = folder;
    this.#log = openSync(join(folder, "run.log"), "a");
  }

  async start(): Promise<void> {
    const { seed, soak, rate, store: kind } = this.#options;
    const onCrash = (what: string): void => {
      this.log(what);
      this.crashes.push(what);
    };
    const stage = { program: await buildReplica(this.#folder, kind), log: this.#log, onCrash };
    const remoteOf = await this.infrastructure.addRemote();
    const common = { seed, rate: 0, skewMs: 0, dedupWindowMs: soak ? soakDedupWindowMs : undefined };
    const order = new Random(`${seed} libraries`).shuffle(librariesOn(kind));
    for (const app of apps) {
      const { direct, proxied: store } = await this.infrastructure.addStore(app);
      const journal = join(this.#folder, `${app}.journal`);
      this.books.set(app, await Books.open(app, direct, journal));
      for (const name of [`${app}-1`, `${app}-2`]) {
        // Each place begins one library further on, so that six of them use all five from the start.
        const first = this.replicas.length % order.length;
        const libraries = [...order.slice(first), ...order.slice(0, first)];
        const remote = await remoteOf(name);
        this.replicas.push(new Replica({ ...common, app, name, store, libraries, journal, remote }, stage));
      }
    }
    await Promise.all(this.replicas.map((replica) => replica.start()));
    const publishers = this.replicas.filter(({ app }) => app !== "hub");
    for (const replica of publishers) replica.set({ rate: rate / publishers.length });
    // An early kill would otherwise end a library's turn before it had done anything.
    await eventually(drainMs, () => this.#hasUsed(order));
  }

  /** Writes among the replicas' own lines. */
  log(line: string): void {
    writeSync(this.#log, `${new Date().toISOString()} chaos ${line}\n`);
  }

  /** Waits until all that has been published so far is handled or has come back as a fault. Says whether it was. */
  async catchUp(withinMs: number): Promise<boolean> {
    const through = Date.now();
    const hasCaughtUp = await eventually(withinMs, () => this.#hasArrived(this.#settledThrough, through));
    // A transaction may still be open with an earlier time in it.
    if (hasCaughtUp) this.#settledThrough = through - 2000;
    return hasCaughtUp;
  }

  /** Ends the load, and says whether everything then arrived and every store emptied. */
  async drain(): Promise<boolean> {
    for (const replica of this.replicas) replica.set({ rate: 0 });
    const isDrained = async (): Promise<boolean> =>
      (await this.#hasArrived(0, Date.now())) &&
      (await this.#backlog()) === 0 &&
      (await Promise.all([...this.books.values()].map((books) => books.hasAllAsides()))).every(Boolean);
    let hasDrained = false;
    // A slow machine gets more time, for as long as the backlog shrinks.
    for (let before = Number.POSITIVE_INFINITY; !hasDrained; ) {
      const backlog = await this.#backlog();
      if (backlog >= before) break;
      before = backlog;
      hasDrained = await eventually(drainMs, isDrained);
    }
    if (!hasDrained) this.log(`Not drained: ${JSON.stringify(await this.#statuses())}`);
    await Promise.all(this.replicas.map((replica) => replica.stop()));
    return hasDrained;
  }

  async history(): Promise<History> {
    const entries = await Promise.all([...this.books].map(async ([app, books]) => [app, await books.history()]));
    return Object.fromEntries(entries);
  }

  /** The replicas are signalled before this returns. */
  async stop(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.kill()));
    await Promise.allSettled([...this.books.values()].map((books) => books.close()));
    await this.infrastructure.stop();
    closeSync(this.#log);
  }

  #statuses(): Promise<Status[]> {
    return Promise.all([...this.books.values()].map((books) => books.status()));
  }

  async #backlog(): Promise<number> {
    return (await this.#statuses()).reduce((total, status) => total + backlogOf(status), 0);
  }

  async #hasUsed(libraries: readonly string[]): Promise<boolean> {
    const used = await Promise.all([...this.books.values()].map((books) => books.libraries()));
    return libraries.every((library) => used.flat().includes(library));
  }

  async #hasArrived(since: number, through: number): Promise<boolean> {
    const period = `sent_at > ${since} AND sent_at <= ${through}`;
    for (const { origin, subscriber, isTransactional } of routes) {
      const [from, to] = [this.books.get(origin), this.books.get(subscriber)] as [Books, Books];
      // A handler that commits by itself may leave a row as well as a fault.
      const kept = isTransactional ? "AND fate <> 'commit'" : "";
      const handled = await to.count("DISTINCT uid", `handled WHERE origin = '${origin}' AND ${period} ${kept}`);
      const returned = await from.count("DISTINCT uid", `faults WHERE subscriber = '${subscriber}' AND ${period}`);
      if (handled + returned < (await from.count("*", `sent WHERE ${period}`))) return false;
    }
    return true;
  }
}

function backlogOf({ outbox, unrouted, destinations, groups }: Status): number {
  return [outbox, ...unrouted, ...destinations, ...groups].reduce((sum, { waiting }) => sum + waiting, outbox.delayed);
}

/** A look that fails, as on a connection from before a restart, counts as a no. */
async function eventually(withinMs: number, look: () => Promise<boolean>): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  while (performance.now() < deadline) {
    await sleep(500);
    if (await look().catch(() => false)) return true;
  }
  return false;
}
