import { join } from "node:path";
import { createHome } from "../../test/servers/home.ts";
import type { Options, Strain } from "./options.ts";
import { type Child, type Role, startChild } from "./process.ts";
import type { Conditions } from "./row.ts";

interface Stoppable {
  stop(): Promise<unknown>;
}

/** One run of one side, or of a study. Whatever it starts ends with it, unless it is shared. */
export interface Trial {
  /** The size of an order, if it is not the usual one. */
  readonly orderBytes: number | undefined;
  readonly strain: Strain | undefined;
  /** A number of messages, which falls as the order grows, and which `--quick` cuts to a tenth. */
  scaled(count: number): number;
  /** The orders in one transaction or stream, cut to what fits in 16 MiB. */
  fitted(count: number): number;
  /** A path in a temporary folder. */
  file(name: string): string;
  /** Stops a server when the run ends. */
  own<Server extends Stoppable>(server: Server): Server;
  /** A broker that is started once for both sides, all their runs, and the next rows that need it. */
  shared<Server extends Stoppable>(start: () => Promise<Server>): Promise<Server>;
  /** Runs a role in a process of its own. `module` is relative to bench/, and exports the role as `name`. */
  spawn<R extends Role>(module: string, name: string, options: Parameters<R>[0]): Promise<Child<R>>;
  /** The most memory that any one of its processes has held so far. */
  peakRssMb(): Promise<number>;
}

/** A row's conditions, as the command line has changed them. */
export interface Setting extends Pick<Options, "orderBytes" | "strain" | "profile"> {
  readonly fraction: number;
}

export function settingOf(conditions: Conditions, options: Options): Setting {
  const { orderBytes = conditions.orderBytes, strain = conditions.strain, profile, quick } = options;
  return { orderBytes, strain, profile, fraction: (conditions.fraction ?? 1) * (quick ? 0.1 : 1) };
}

/** Servers by the function that starts them. */
export class SharedServers {
  readonly #servers = new Map<unknown, Stoppable>();

  async get<Server extends Stoppable>(start: () => Promise<Server>): Promise<Server> {
    if (!this.#servers.has(start)) this.#servers.set(start, await start());
    return this.#servers.get(start) as Server;
  }

  async stop(): Promise<void> {
    for (const server of this.#servers.values()) await server.stop();
    this.#servers.clear();
  }
}

const fewestMessages = 300;

export async function withTrial<Found>(
  { orderBytes, strain, profile, fraction }: Setting,
  shared: SharedServers,
  run: (trial: Trial) => Promise<Found>,
): Promise<Found> {
  const kibibytes = Math.max(1, (orderBytes ?? 0) / 1024);
  const home = createHome("bench");
  const owned: Stoppable[] = [];
  const children: Child<Role>[] = [];
  const trial: Trial = {
    orderBytes,
    strain,
    scaled: (count) => Math.max(1, Math.round(Math.max(count / kibibytes, Math.min(count, fewestMessages)) * fraction)),
    fitted: (count) => Math.min(count, Math.floor((16 * 1024) / kibibytes)),
    file: (name) => join(home.folder, name),
    own(server) {
      owned.push(server);
      return server;
    },
    shared: (start) => shared.get(start),
    async spawn<R extends Role>(module: string, name: string, options: Parameters<R>[0]) {
      const child = trial.own(await startChild<R>({ module, name, options }, profile));
      children.push(child);
      return child;
    },
    peakRssMb: async () => Math.max(...(await Promise.all(children.map((child) => child.peakRssMb())))),
  };

  try {
    return await run(trial);
  } finally {
    for (const resource of owned.reverse()) await resource.stop();
    await home.remove();
  }
}
