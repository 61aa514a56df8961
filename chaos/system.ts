import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Status } from "wirepact/durable";
import { Books } from "./books.ts";
import { buildReplica } from "./build.ts";
import { Clocks, everyone } from "./clocks.ts";
import { eventually, whileShrinking } from "./eventually.ts";
import { chargeOf, type Gap, gapBetween, gapOf } from "./gap.ts";
import type { History } from "./history.ts";
import { Infrastructure } from "./infrastructure.ts";
import type { Circumstances } from "./jobs/job.ts";
import { areJobsOver, type JobHistory, publishedIn, readJobs } from "./jobs/jobs.ts";
import type { Options } from "./options.ts";
import { Replica } from "./processes.ts";
import { Random } from "./random.ts";
import { rotated } from "./rotated.ts";
import { type AppName, apps, librariesOn, routes, variants } from "./topology.ts";
import { type Blow, timesWitnessed } from "./witness.ts";

/** Short enough for the table of received ids to reach its full size early in a soak. */
const soakDedupWindowMs = 30_000;
/** How many messages an app handles between its backup and its restore. */
const lackedAtLeast = 10;

const placesOf = (app: AppName): string[] => [`${app}-1`, `${app}-2`];

/** Three apps with two replicas each, and all that they need. */
export class System {
  readonly infrastructure: Infrastructure;
  readonly replicas: Replica[] = [];
  /** Each runs only for the length of a fault. */
  readonly visitors: Replica[] = [];
  readonly clocks: Clocks;
  readonly gaps: Gap[] = [];
  readonly books = new Map<AppName, Books>();
  readonly crashes: string[] = [];
  readonly #options: Options;
  readonly #folder: string;
  readonly #log: number;
  readonly #blows: string;
  /** Everything that was published up to this time has arrived. */
  #settledThrough = 0;
  /** Names are unique across apps. */
  readonly #mayReturn: string[] = [];
  readonly #loadTimes = { beganAt: 0, endedAt: 0 };

  constructor(options: Options, folder: string) {
    this.infrastructure = new Infrastructure(options, folder);
    this.#options = options;
    this.#folder = folder;
    this.#log = openSync(join(folder, "run.log"), "a");
    this.#blows = join(folder, "blows");
    // Processes that share a file share a machine, and so its clock.
    const owners = options.store === "sqlite" ? apps : apps.flatMap(placesOf);
    this.clocks = new Clocks(join(folder, "clocks"), options.registry === "local" ? [everyone] : owners);
  }

  get processes(): Replica[] {
    return [...this.replicas, ...this.visitors];
  }

  async start(): Promise<void> {
    const { seed, soak, rate, store: kind } = this.#options;
    const onCrash = (what: string): void => {
      this.log(what);
      this.crashes.push(what);
    };
    const stage = { program: await buildReplica(this.#folder, kind), log: this.#log, onCrash };
    const remoteOf = await this.infrastructure.addRemote();
    const jobPace = Math.min(1, Math.max(0.25, rate / 200));
    const common = { seed, jobPace, blows: this.#blows, dedupWindowMs: soak ? soakDedupWindowMs : undefined };
    const order = new Random(`${seed} libraries`).shuffle(librariesOn(kind));
    for (const app of apps) {
      const { direct, proxied: store } = await this.infrastructure.addStore(app);
      const journal = join(this.#folder, `${app}.journal`);
      this.books.set(app, await Books.create(app, direct, journal));
      const files = { journal, jobJournal: this.booksOf(app).evidence.journal };
      const places = [
        ...placesOf(app).map((name) => ({ name, host: name, variant: undefined, rate: 0 })),
        ...variants.map((variant) => ({ name: `${app}-${variant}`, host: `${app}-1`, variant, rate: rate / 4 })),
      ];
      for (const { host, ...place } of places) {
        const peers = place.variant === undefined ? this.replicas : this.visitors;
        // Each place begins one library further on, so that six of them use all five from the start.
        const libraries = rotated(order, peers.length);
        const [remote, clock] = [await remoteOf(place.name), this.clocks.addressOf(app, host)];
        // An app's replicas begin on different releases, as in the middle of a deploy.
        const own = { app, store, libraries, remote, clock, release: peers.length };
        peers.push(new Replica({ ...common, ...place, ...files, ...own }, stage));
      }
    }
    await Promise.all(this.replicas.map((replica) => replica.start()));
    this.#loadTimes.beganAt = Date.now();
    // RabbitMQ owes an app only what is published after it has subscribed.
    const isConnected = await Promise.all(this.replicas.map((replica) => eventually(() => replica.isConnected())));
    if (isConnected.includes(false)) throw new Error("A replica did not reach its remote before the load began.");
    const publishers = this.replicas.filter(({ app }) => app !== "hub");
    for (const replica of publishers) replica.set({ rate: rate / publishers.length });
    // An early kill would otherwise end a library's turn before it had done anything.
    await eventually(() => this.#hasUsed(order));
  }

  /** Writes among the replicas' own lines. */
  log(line: string): void {
    writeSync(this.#log, `${new Date().toISOString()} chaos ${line}\n`);
  }

  booksOf(app: AppName): Books {
    return this.books.get(app) as Books;
  }

  timesWitnessed(blow: Blow): number {
    return timesWitnessed(this.#blows, blow);
  }

  /** Backs up an app's store, lets it go on, and puts the backup back while the other apps publish. */
  async restore(app: AppName): Promise<Gap> {
    const [books, path] = [this.booksOf(app), join(this.#folder, `${app}.backup`)];
    const replicas = this.replicas.filter((replica) => replica.app === app);
    await books.backUp(path);
    const handled = await books.count("handled");
    await eventually(async () => (await books.count("handled")) > handled + lackedAtLeast);
    await Promise.all(replicas.map((replica) => replica.stop()));
    const abandoned = await books.holdings();
    if (this.#options.remote !== "mesh") this.#mayReturn.push(...(await publishedIn(books.evidence)));
    this.books.set(app, await books.restore(path));
    const gap = gapBetween(app, await this.booksOf(app).holdings(), abandoned);
    this.gaps.push(gap);
    await Promise.all(replicas.map((replica) => replica.start()));
    return gap;
  }

  /** Like `catchUp`, for messages with no delay, and for as long as more of them arrive. */
  awaitUndelayed(through: number): Promise<boolean> {
    const missing = (): Promise<number> => this.#missing(this.#settledThrough, through, "AND seq IS NOT NULL");
    return whileShrinking(missing, async () => (await missing()) === 0);
  }

  /** Waits until all that has been published so far is handled or has come back as a fault. Says whether it was. */
  async catchUp(): Promise<boolean> {
    const through = Date.now();
    const hasCaughtUp = await eventually(async () => (await this.#missing(this.#settledThrough, through)) === 0);
    // A transaction may still be open with an earlier time in it.
    if (hasCaughtUp) this.#settledThrough = through - 2000;
    return hasCaughtUp;
  }

  /** Ends the load, and says whether everything then arrived and every store emptied. */
  async drain(): Promise<boolean> {
    for (const replica of this.replicas) replica.set({ rate: 0 });
    for (const replica of this.replicas) replica.finishJobs();
    this.#loadTimes.endedAt = Date.now();
    const hasEndedJobs = (app: AppName): Promise<boolean> =>
      areJobsOver(this.booksOf(app).evidence, this.#circumstancesOf(app));
    const hasAllAsides = (app: AppName): Promise<boolean> => this.booksOf(app).hasAllAsides(gapOf(app, this.gaps));
    const isDrained = async (): Promise<boolean> =>
      (await Promise.all(apps.map(hasEndedJobs))).every(Boolean) &&
      (await this.#backlog()) === 0 &&
      (await this.#missing(0, Date.now())) === 0 &&
      (await this.#backlog()) === 0 &&
      (await Promise.all(apps.map(hasAllAsides))).every(Boolean);
    const hasDrained = await whileShrinking(() => this.#backlog(), isDrained);
    if (!hasDrained) this.log(`Not drained: ${JSON.stringify(await this.#statuses())}`);
    await Promise.all(this.replicas.map((replica) => replica.stop()));
    return hasDrained;
  }

  async history(): Promise<History> {
    const entries = await Promise.all([...this.books].map(async ([app, books]) => [app, await books.history()]));
    return Object.fromEntries(entries);
  }

  jobs(): Promise<JobHistory[]> {
    return Promise.all(apps.map((app) => readJobs(this.booksOf(app).evidence, this.#circumstancesOf(app))));
  }

  /** The replicas are signalled before this returns. */
  async stop(): Promise<void> {
    await Promise.all(this.processes.map((replica) => replica.kill()));
    await Promise.allSettled([...this.books.values()].map((books) => books.close()));
    await this.infrastructure.stop();
    this.clocks.close();
    closeSync(this.#log);
  }

  /** SQLite's clock is that of its processes. PostgreSQL's never moves. */
  #circumstancesOf(app: AppName): Circumstances {
    const moves = this.#options.store === "sqlite" ? this.clocks.movesOf(app) : [];
    const { beganAt, endedAt } = this.#loadTimes;
    const endedBy = moves.reduce((at, { byMs }) => at + byMs, endedAt);
    return { app, beganAt, endedAt: endedBy, moves, mayReturn: this.#mayReturn };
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

  /** Counts what was published in a period, and has neither been handled, nor come back, nor gone with a restore. */
  async #missing(since: number, through: number, condition = ""): Promise<number> {
    const period = `sent_at > ${since} AND sent_at <= ${through}`;
    let missing = 0;
    for (const { origin, subscriber, isTransactional } of routes) {
      const [from, to] = [this.booksOf(origin), this.booksOf(subscriber)];
      // A handler that commits by itself may leave a row as well as a fault.
      const kept = isTransactional ? "AND fate <> 'commit'" : "";
      const ended = new Set([
        ...(await to.uids(`handled WHERE origin = '${origin}' AND ${period} ${kept}`)),
        ...(await from.uids(`faults WHERE subscriber = '${subscriber}' AND ${period}`)),
      ]);
      const [faults, messages] = [gapOf(origin, this.gaps).charges, gapOf(subscriber, this.gaps).charges];
      for (const uid of await from.uids(`sent WHERE ${period} ${condition}`)) {
        if (!ended.has(uid) && !messages.has(chargeOf.message(uid)) && !faults.has(chargeOf.fault(uid, subscriber)))
          missing++;
      }
    }
    return missing;
  }
}

function backlogOf({ outbox, unrouted, destinations, groups }: Status): number {
  return [outbox, ...unrouted, ...destinations, ...groups].reduce((sum, { waiting }) => sum + waiting, outbox.delayed);
}
