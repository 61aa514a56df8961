import { type Problem, quote, WirepactError } from "../../contract/errors.ts";
import type { KnownOptions } from "../../contract/options.ts";
import type { Requirements } from "../../transports/port/semantics.ts";
import type { Facets, Plan, Transport } from "../../transports/port/transport.ts";
import type { Registration } from "./host.ts";

/** What every registration may say about its transport. */
export interface Demands {
  readonly require?: Requirements | undefined;
  readonly ignorePartitionKey?: boolean | undefined;
}

export const knownDemands: KnownOptions<Demands> = {
  require: { delivery: true, ordering: true, durability: true },
  ignorePartitionKey: "boolean",
};

export function requiresOrder({ require }: Demands): boolean {
  return (require?.ordering ?? "none") !== "none";
}

/** An event, or one operation of a service. */
export interface Keyable {
  readonly name: string;
  readonly keyed: boolean;
}

/** Collects the problems of one registration on one transport. */
export class Checks {
  readonly problems: Problem[] = [];
  readonly #subject: string;
  readonly #via: Transport;

  constructor(verb: keyof Facets, name: string, via: Transport) {
    if (typeof via?.link !== "function") {
      throw new WirepactError("invalid_config", `${verb}(${quote(name)}) needs a transport as its "via" option.`);
    }
    this.#subject = `${verb}(${quote(name)}) via ${via.name}`;
    this.#via = via;
    const verbs = Object.entries(via.facets).flatMap(([facet, isOffered]) => (isOffered ? [`${facet}()`] : []));
    this.refuse(
      !via.facets[verb],
      `${via.name} cannot be used with ${verb}().`,
      `Choose another transport; this one is for ${verbs.join(" and ")}.`,
    );
  }

  refuse(isWrong: boolean, message: string, remedy: string): void {
    if (isWrong) this.problems.push({ subject: this.#subject, message, remedy });
  }

  /** Checks what the registration requires, and its partition keys, against the transport's semantics. */
  demands({ require = {}, ignorePartitionKey }: Demands, carried: readonly Keyable[]): void {
    const { name, semantics } = this.#via;
    for (const property of Object.keys(require) as (keyof Requirements)[]) {
      const wanted = require[property];
      if (wanted === undefined) continue;
      this.refuse(
        wanted !== semantics[property],
        `It requires ${property} ${quote(wanted)}, but ${name} gives "${semantics[property]}".`,
        `Use a transport whose ${property} is exactly ${quote(wanted)}, or change the requirement.`,
      );
    }
    for (const item of carried) {
      this.refuse(
        require.ordering === "per-partition" && !item.keyed,
        `It requires per-partition ordering, but "${item.name}" has no partitionKey.`,
        "Give it a partitionKey in the contract.",
      );
      this.refuse(
        item.keyed && !semantics.partitioning && ignorePartitionKey !== true,
        `"${item.name}" has a partitionKey, but ${name} has no partitions.`,
        "Use a transport with partitions, or pass ignorePartitionKey: true if the key's order does not matter here.",
      );
    }
  }

  /** A consumer that must keep a channel's order runs one handler at a time. */
  concurrency(concurrency: number | undefined, { require }: Demands): void {
    this.refuse(
      require?.ordering === "per-channel" && (concurrency ?? 1) > 1,
      `It requires per-channel ordering, but concurrency ${concurrency} lets handlers finish out of order.`,
      "Remove concurrency, or the requirement.",
    );
  }
}

/** An app that subscribes to an event's faults, but never in the group that gets them, has mistyped one of the two. */
export function faultProblems(registrations: readonly Registration[]): Problem[] {
  const consumers = registrations.flatMap((registration) => registration.consumers ?? []);
  return registrations.flatMap(({ via, faults, channels = [] }) => {
    const groups = consumers.filter(({ channel }) => channel === faults?.channel).map(({ group }) => group);
    if (groups.length === 0 || groups.includes(faults?.group)) return [];
    return {
      subject: `publisher(${quote(channels[0])}) via ${via.name}`,
      message: `Its faults go to ${quote(faults?.group)}, but this app takes them in ${groups.map(quote).join(" and ")}.`,
      remedy: "Make faultsTo and the group of the faultOf() subscription the same.",
    };
  });
}

export function twiceServedProblems(via: Transport, { served }: Plan): Problem[] {
  return served
    .filter(({ name }, index) => served.findIndex((other) => other.name.toLowerCase() === name.toLowerCase()) < index)
    .map(({ name }) => ({
      subject: `serve(${quote(name)}) via ${via.name}`,
      message: "This app already serves a service of that name there.",
      remedy: "Serve it once, or rename one of the two.",
    }));
}

export function startRefusal(app: string, problems: readonly Problem[]): WirepactError {
  const lines = problems.map(({ subject, message, remedy }) => `- ${subject}: ${message} ${remedy}`);
  const count = problems.length === 1 ? "1 problem" : `${problems.length} problems`;
  return new WirepactError("invalid_config", `App "${app}" cannot start, for ${count}:\n${lines.join("\n")}`, {
    problems,
  });
}
