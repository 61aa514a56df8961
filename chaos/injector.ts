import { setTimeout as sleep } from "node:timers/promises";
import { everyone } from "./clocks.ts";
import { eventually, patienceMs } from "./eventually.ts";
import type { Options } from "./options.ts";
import type { Replica } from "./processes.ts";
import type { FaultyProxy } from "./proxy.ts";
import type { Kill } from "./recovery.ts";
import { type Fault, type FaultKind, rounds, type Targets } from "./schedule.ts";
import type { Step } from "./stalls.ts";
import type { System } from "./system.ts";
import { type AppName, apps } from "./topology.ts";
import type { Blow } from "./witness.ts";

const longestStormMs = 20_000;

/** Applies the schedule to a running system. A fault counts only if it struck something. */
export class Injector {
  readonly counts: Partial<Record<FaultKind, number>> = {};
  /** Made when the system had caught up, with no other fault until it had again. */
  readonly loneKills: Kill[] = [];
  readonly overlappedKills: Kill[] = [];
  readonly steps: Step[] = [];
  readonly #system: System;
  readonly #options: Options;
  readonly #turns = new Map<Replica, Promise<void>>();

  constructor(system: System, options: Options) {
    this.#system = system;
    this.#options = options;
  }

  /** Begins rounds until the time is up, and finishes the one that is under way. */
  async run(onRound: () => void): Promise<void> {
    const { seed, seconds } = this.#options;
    // A look at a cluster takes seconds, which would put its first fault after the storm.
    await this.#system.infrastructure.cluster?.calm();
    const endsAt = performance.now() + seconds * 1000;
    for (const { storm, restore, loneKill } of rounds(
      seed,
      this.#targets(),
      Math.min(longestStormMs, seconds * 1000),
    )) {
      await Promise.all(storm.map((fault) => sleep(fault.atMs).then(() => this.#inject(fault))));
      for (const fault of storm) if (fault.kind === "stepBack") await this.#stepForward(fault);
      await this.#inject({ atMs: 0, kind: "restore", target: restore, ms: 0 });
      // The first wait clears the storm's backlog, and the second what built up behind it.
      const isCalm = (await this.#system.catchUp()) && (await this.#system.catchUp());
      this.#system.log(isCalm ? "has caught up" : "has not caught up");
      const kill: Fault = { atMs: 0, kind: "kill", target: loneKill, ms: 1000 };
      const killed = this.#inject(kill, isCalm ? this.loneKills : this.overlappedKills);
      await Promise.all([killed, sleep(100).then(() => this.#system.catchUp())]);
      onRound();
      if (performance.now() >= endsAt) return;
    }
  }

  /** The clock stays back until the messages that have no delay have arrived, or have stopped arriving. */
  async #stepForward(back: Fault): Promise<void> {
    if (this.#options.skip.includes(back.kind)) return;
    const calmAt = Date.now();
    await this.#system.awaitUndelayed(calmAt);
    const forwardAt = Date.now();
    // A recent message may have committed after the last look.
    this.steps.push({ through: Math.min(calmAt, forwardAt - patienceMs / 2), forwardAt });
    await this.#inject({ ...back, kind: "stepForward", ms: 0 });
  }

  #targets(): Targets {
    const { infrastructure, replicas, visitors, clocks } = this.#system;
    const { proxies, servers, cluster, wipeRegistry } = infrastructure;
    return {
      replicas: replicas.map(({ name }) => name),
      apps,
      clocks: clocks.names,
      // The mesh refuses a token from a clock that is over 30 s away.
      freeClocks: this.#options.remote === "mesh" ? [everyone] : clocks.names,
      proxies: proxies.map(({ name }) => name).filter((name) => !visitors.some((visitor) => visitor.name === name)),
      servers: [...servers.keys()],
      nodes: cluster?.nodes.map(({ name }) => name) ?? [],
      hasRegistry: wipeRegistry !== undefined,
    };
  }

  async #inject(fault: Fault, kills = this.overlappedKills): Promise<void> {
    if (this.#options.skip.includes(fault.kind)) return;
    if ((await this.#apply(fault, kills)) !== false) this.counts[fault.kind] = (this.counts[fault.kind] ?? 0) + 1;
  }

  /** Resolves when the fault is over, to `false` if it found nothing to strike. */
  async #apply({ kind, target, ms }: Fault, kills: Kill[]): Promise<unknown> {
    const { infrastructure, replicas, visitors, clocks } = this.#system;
    const named = replicas.filter(({ app, name }) => [app, name].includes(target));
    const proxy = infrastructure.proxies.find(({ name }) => name === target) as FaultyProxy;
    const server = infrastructure.servers.get(target);
    const inTurn = async (work: (replica: Replica) => Promise<void>): Promise<void> => {
      for (const replica of named) {
        const turn = Promise.resolve(this.#turns.get(replica)).then(() => {
          this.#system.log(`${kind} ${replica.name} begins`);
          return work(replica);
        });
        this.#turns.set(replica, turn);
        await turn;
      }
    };
    this.#system.log(`${kind} ${target} ${ms}`);
    switch (kind) {
      case "kill":
        return inTurn(async (replica) => {
          kills.push({ app: replica.app, at: Date.now() });
          await replica.kill();
          await sleep(ms);
          await replica.start();
        });
      case "freeze":
        return inTurn((replica) => replica.freeze(ms));
      case "deploy":
        return inTurn((replica) => replica.stop().then(() => replica.start()));
      case "block":
        return this.#witnessed(kind, () => inTurn((replica) => this.#publishBlocker(replica)));
      case "noRemote":
      case "noWorkers":
      case "noGroup":
        return this.#visit(visitors.find(({ app, variant }) => app === target && variant === kind) as Replica, ms);
      case "skew":
        return this.#witnessed(kind, () => clocks.set("skew", target, ms), 10_000);
      case "stepBack":
      case "stepForward":
        return this.#witnessed(kind, () => clocks.set("step", target, ms));
      case "restore":
        return (await this.#system.restore(target as AppName)).charges.size > 0;
      case "crash":
        await server?.kill();
        await sleep(ms);
        return server?.restart();
      case "restart":
        return server?.restart();
      case "killNode":
      case "freezeNode":
        return infrastructure.cluster?.strike(kind, target, ms, (line) => this.#system.log(line));
      case "wipe":
        // The registry may be down, or locked by a frozen process.
        return infrastructure.wipeRegistry?.().catch(() => false);
      case "cut":
        return proxy.cut();
      case "dropAck":
        return proxy.dropAck();
      case "stall":
        return proxy.stall(ms);
    }
  }

  /** Says whether a running process then felt it. */
  async #witnessed(blow: Blow, strike: () => unknown, withinMs?: number): Promise<boolean> {
    const before = this.#system.timesWitnessed(blow);
    await strike();
    return eventually(async () => this.#system.timesWitnessed(blow) > before, withinMs);
  }

  async #publishBlocker(replica: Replica): Promise<void> {
    const since = Date.now();
    replica.publishBlocker();
    await this.#hasSent(replica, since, "AND fate = 'blocking'");
  }

  /** It stays for a time after its first commit. Says whether it made one. */
  async #visit(visitor: Replica, ms: number): Promise<boolean> {
    const since = Date.now();
    await visitor.start();
    const hasSent = await this.#hasSent(visitor, since);
    await sleep(ms);
    await visitor.stop();
    return hasSent;
  }

  #hasSent({ app, name }: Replica, since: number, condition = ""): Promise<boolean> {
    const rows = `sent WHERE sent_at >= ${since} AND uid LIKE '${name}.%' ${condition}`;
    return eventually(async () => (await this.#system.booksOf(app).count(rows)) > 0);
  }
}
