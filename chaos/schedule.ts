import { nodeFaults } from "./cluster.ts";
import { Random } from "./random.ts";
import { variants } from "./topology.ts";

/** Far longer than the run waits for a message, so that one which waits for the clock shows. */
export const leastStepMs = 600_000;
const longestStepMs = 3_600_000;

/** What a run has for faults to strike. */
export interface Targets {
  readonly replicas: readonly string[];
  readonly apps: readonly string[];
  /** Those that have a clock of their own: replicas, or all that share a machine. */
  readonly clocks: readonly string[];
  /** The clocks, or sets of them, that may be far from the rest. */
  readonly freeClocks: readonly string[];
  readonly proxies: readonly string[];
  readonly servers: readonly string[];
  /** Those of a broker that has several. It is then not among the servers. */
  readonly nodes: readonly string[];
  readonly hasRegistry: boolean;
}

const processFaults = ["kill", "freeze", "deploy", "block", ...variants] as const;
const clockFaults = ["skew", "stepBack", "stepForward"] as const;
const serverFaults = ["crash", "restart", "wipe", "restore", ...nodeFaults] as const;
export const faultKinds = [...processFaults, ...clockFaults, ...serverFaults, "cut", "stall", "dropAck"] as const;
export type FaultKind = (typeof faultKinds)[number];

/** These wait for something to strike, so a run in which one never did has failed. */
export function certainFaults(nodes: number): FaultKind[] {
  return [...variants, "block", "stepBack", "stepForward", "restore", ...(nodes > 1 ? nodeFaults : [])];
}

export interface Fault {
  /** From the start of its storm. */
  readonly atMs: number;
  readonly kind: FaultKind;
  readonly target: string;
  /** How long it lasts, or how far a clock is off. */
  readonly ms: number;
}

/**
 * A storm of faults that overlap, in which a clock steps back. Then the clock steps forward, an app is restored from a
 * backup, and last comes one kill on its own, whose recovery is timed.
 */
export interface Round {
  readonly storm: readonly Fault[];
  readonly restore: string;
  readonly loneKill: string;
}

/** The same seed and targets give the same rounds. Each storm has every kind of fault that the targets allow. */
export function* rounds(seed: number, targets: Targets, stormMs: number): Generator<Round, never> {
  const random = new Random(`schedule ${seed}`);
  const fault = (kind: FaultKind, among: readonly string[], ms = 0, withinMs = stormMs): Fault => {
    return { atMs: random.between(0, withinMs), kind, target: random.pick(among), ms };
  };
  // Early, so that they overlap with the rest and the storm does not wait long for their end.
  const early = Math.floor(stormMs / 2);
  const victims = random.shuffle(targets.replicas);
  const restored = random.shuffle(targets.apps);
  for (let round = 0; ; round++) {
    const storm = [
      fault("kill", targets.replicas, random.between(0, 2000), early),
      fault("kill", targets.replicas, random.between(0, 2000)),
      fault("freeze", targets.replicas, random.between(6500, 12_000), early),
      fault("deploy", targets.apps, 0, early),
      fault("skew", targets.clocks, random.between(-12_000, 12_000), early),
      fault("stepBack", targets.freeClocks, -random.between(leastStepMs, longestStepMs)),
      fault("block", targets.replicas, 0, 0),
      ...variants.map((variant) => fault(variant, targets.apps, random.between(2000, 5000), early)),
      // Longer than the lease, and than the wait for an answer on the mesh.
      fault("stall", targets.proxies, random.between(8500, 12_000), early),
    ];
    if (targets.hasRegistry) storm.push(fault("wipe", ["registry"]));
    for (const server of targets.servers) {
      storm.push(fault(random.pick(["crash", "restart"] as const), [server], random.between(0, 2000), early));
    }
    if (targets.nodes.length > 0) {
      storm.push(
        fault("killNode", targets.nodes, random.between(0, 8000), early),
        // Long enough for new leaders, and too short for RabbitMQ to split the cluster, which takes 45 s or more.
        fault("freezeNode", targets.nodes, random.between(12_000, 30_000), early),
      );
    }
    for (let count = 0; count < stormMs / 200; count++) {
      const kind = random.pick(["cut", "dropAck", "stall"] as const);
      storm.push(fault(kind, targets.proxies, kind === "stall" ? random.between(100, 1500) : 0));
    }
    yield {
      storm: storm.sort((a, b) => a.atMs - b.atMs),
      restore: restored[round % restored.length] as string,
      loneKill: victims[round % victims.length] as string,
    };
  }
}
