import { dirname, join } from "node:path";
import { binaryOf } from "./binary.ts";
import { freePort } from "./free-port.ts";
import { createHome } from "./home.ts";

export interface PostgresOptions {
  /** Server settings, such as `{ commit_delay: 1000 }`. The rest are PostgreSQL's defaults, so fsync is on. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** Makes it a hot standby, which starts as a copy of that server and follows it. */
  readonly standbyOf?: PostgresServer;
}

export interface PostgresServer {
  /** The `postgres` database, as the superuser. */
  readonly url: string;
  readonly port: number;
  /** Makes an empty database and resolves to its URL. */
  createDatabase(): Promise<string>;
  /** Crashes the server: connections break, nothing is checkpointed, and `restart()` recovers from the WAL. */
  kill(): Promise<void>;
  /** Holds the server at the first step of a shutdown: it refuses new connections, and those that it has still work. */
  beginShutdown(): void;
  /** Shuts the server down cleanly if it is running, then starts it with the same port and data. */
  restart(): Promise<void>;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

/** Starts a new cluster on 127.0.0.1. It ends with this process at the latest. */
export async function startPostgres({ settings, standbyOf }: PostgresOptions = {}): Promise<PostgresServer> {
  const postgres = binaryOf("postgres");
  const tool = (name: string): string => join(dirname(postgres), name);
  const port = await freePort();
  // SIGQUIT is PostgreSQL's own crash. SIGKILL would orphan its backends and leak its shared memory.
  const home = createHome("postgres", { user: "postgres", killSignal: "SIGQUIT", env: { LC_ALL: "C" } });
  const data = join(home.folder, "data");
  const flags = Object.entries({ ...settings, port, listen_addresses: "127.0.0.1", unix_socket_directories: "" });
  const args = ["-D", data, ...flags.flatMap(([name, value]) => ["-c", `${name}=${value}`])];
  const start = (): Promise<void> => home.start(postgres, args, (log) => /ready to accept .*connections/.test(log));
  const urlOf = (database: string): string => `postgres://postgres@127.0.0.1:${port}/${database}`;
  let databases = 0;

  try {
    await (standbyOf
      ? home.run(tool("pg_basebackup"), ["-D", data, "-d", standbyOf.url, "-R", "-c", "fast", "--no-sync"])
      : home.run(tool("initdb"), ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]));
    await start();
  } catch (error) {
    await home.remove();
    throw error;
  }

  return {
    url: urlOf("postgres"),
    port,
    async createDatabase() {
      const name = `database_${++databases}`;
      await home.run(tool("createdb"), ["--maintenance-db", urlOf("postgres"), name]);
      return urlOf(name);
    },
    kill: () => home.end(),
    beginShutdown: () => void home.end("SIGTERM"),
    async restart() {
      await home.end("SIGINT");
      await start();
    },
    stop: () => home.remove(),
  };
}
