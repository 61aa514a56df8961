import { parseArgs } from "node:util";
import { nodeFaults } from "./cluster.ts";
import { type FaultKind, faultKinds } from "./schedule.ts";
import type { StoreKind } from "./topology.ts";

export interface Options {
  readonly seed: number;
  readonly seconds: number;
  readonly store: StoreKind;
  readonly remote: "mesh" | "rabbitmq" | "kafka";
  /** How many the broker has. */
  readonly nodes: number;
  /** Only the mesh has one. */
  readonly registry: "local" | "postgres" | "consul" | undefined;
  /** Orders a second, from all publishers together. */
  readonly rate: number;
  readonly soak: boolean;
  /** Faults that are left out. The rest keep their times and targets. */
  readonly skip: readonly FaultKind[];
}

export const usage = `Usage: npm run chaos -- [--seed N] [--seconds S] [--rate N] [--soak] [--skip FAULT,...]
  [--store sqlite|postgres] [--remote mesh|rabbitmq|kafka] [--nodes 1|3] [--registry local|postgres|consul]`;

export function optionsOf(args: readonly string[]): Options {
  const text = { type: "string" } as const;
  const { values } = parseArgs({
    args: [...args],
    options: {
      seed: text,
      seconds: text,
      rate: text,
      store: text,
      remote: text,
      nodes: text,
      registry: text,
      skip: text,
      soak: { type: "boolean" },
    },
  });
  const { soak = false } = values;
  const remote = choice("remote", values.remote, ["mesh", "rabbitmq", "kafka"]);
  if (remote !== "mesh" && values.registry !== undefined) throw new Error("--registry needs --remote mesh.");
  const skip = values.skip?.split(",").map((kind) => choice("skip", kind, faultKinds)) ?? [];
  const nodes = Number(choice("nodes", values.nodes, ["1", "3"]));
  if (nodes > 1 && remote === "mesh") throw new Error("--nodes 3 needs --remote rabbitmq or --remote kafka.");
  if (nodes > 1 && nodeFaults.every((kind) => skip.includes(kind))) {
    throw new Error(`--nodes 3 must strike a node, so --skip may have only one of ${nodeFaults.join(" and ")}.`);
  }
  // A clock steps forward only to where it was.
  const steps = ["stepBack", "stepForward"] as const;
  return {
    seed: whole("seed", values.seed ?? "1", 0),
    seconds: whole("seconds", values.seconds ?? (soak ? "1200" : "60"), 1),
    store: choice("store", values.store, ["sqlite", "postgres"]),
    remote,
    nodes,
    registry: remote === "mesh" ? choice("registry", values.registry, ["local", "postgres", "consul"]) : undefined,
    rate: whole("rate", values.rate ?? "200", 1),
    soak,
    skip: steps.some((kind) => skip.includes(kind)) ? [...new Set([...skip, ...steps])] : skip,
  };
}

/** The first choice is the default. */
function choice<const Choice extends string>(
  name: string,
  value: string | undefined,
  choices: readonly Choice[],
): Choice {
  const chosen = choices.find((candidate) => value === undefined || candidate.toLowerCase() === value.toLowerCase());
  if (chosen === undefined) throw new Error(`--${name} must be one of ${choices.join(", ")}, but it is "${value}".`);
  return chosen;
}

function whole(name: string, value: string, least: number): number {
  if (/^\d{1,15}$/.test(value) && Number(value) >= least) return Number(value);
  throw new Error(`--${name} must be a whole number, ${least} or more, but it is "${value}".`);
}
