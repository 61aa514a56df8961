import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { binaryOf, cacheOf } from "./binary.ts";
import { freePort } from "./free-port.ts";
import { createHome, type Home } from "./home.ts";

export interface RabbitmqOptions {
  /** Lines of rabbitmq.conf, such as `{ max_message_size: 65536 }`. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** Adds a TLS listener. Each value is PEM text. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly ca?: string };
}

export interface RabbitmqServer {
  /** The default virtual host, as `guest`. */
  readonly url: string;
  readonly port: number;
  /** The same over TLS, if that was asked for. */
  readonly tlsUrl: string | undefined;
  /** Runs `rabbitmqctl` on this node, and resolves to its output. */
  control(...args: string[]): Promise<string>;
  /** Crashes the server: connections break, and only what was on disk comes back with `restart()`. */
  kill(): Promise<void>;
  /** Hangs the server: its sockets stay open, and it answers nothing until `thaw()`. */
  freeze(): void;
  thaw(): void;
  /** Shuts the server down cleanly if it is running, then starts it with the same ports and data. */
  restart(): Promise<void>;
  /** Ends the server and its epmd, and deletes its data. */
  stop(): Promise<void>;
}

export interface RabbitmqCluster {
  /** `kill`, `restart`, `freeze` and `thaw` act on one node, and `stop` on all of them. */
  readonly nodes: readonly RabbitmqServer[];
  readonly urls: readonly string[];
  stop(): Promise<void>;
}

/** What the nodes of a cluster share. */
interface Network {
  readonly erlang: NodeJS.ProcessEnv;
  readonly cookie: string;
  /** A free port that no other node has been given. */
  port(): Promise<number>;
  readonly homes: Home[];
  stop(): Promise<void>;
}

/** Starts a new node on 127.0.0.1, with no plugins and an epmd of its own. Both end with this process at the latest. */
export async function startRabbitmq(options: RabbitmqOptions = {}): Promise<RabbitmqServer> {
  return (await startRabbitmqCluster(options, 1)).nodes[0] as RabbitmqServer;
}

/** Starts nodes that form one cluster. The others give up on a frozen one after about a minute. */
export async function startRabbitmqCluster(options: RabbitmqOptions = {}, size = 3): Promise<RabbitmqCluster> {
  const network = await createNetwork();
  try {
    const first = await startNode(network, options);
    const settings = { ...options.settings, "cluster_formation.classic_config.nodes.1": nameOf(first.port) };
    const nodes = [first];
    while (nodes.length < size) nodes.push(await startNode(network, { ...options, settings }));
    return { nodes, urls: nodes.map(({ url }) => url), stop: network.stop };
  } catch (error) {
    await network.stop();
    throw error;
  }
}

const nameOf = (port: number): string => `wirepact-${port}@localhost`;

async function createNetwork(): Promise<Network> {
  const taken = new Set<number>();
  async function port(): Promise<number> {
    const free = await freePort();
    if (taken.has(free)) return port();
    taken.add(free);
    return free;
  }
  const erlang = {
    PATH: [process.env.PATH, join(cacheOf("rabbitmq"), "bin")].join(delimiter),
    ERL_EPMD_ADDRESS: "127.0.0.1",
    ERL_EPMD_PORT: String(await port()),
    // These also reach the helper node with which RabbitMQ would start an epmd that outlives it.
    ERL_FLAGS: "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
  };
  const epmd = createHome("epmd", { env: erlang });
  const homes: Home[] = [];
  async function stop(): Promise<void> {
    await Promise.all(homes.map((home) => home.remove()));
    await epmd.remove();
  }
  try {
    await epmd.start("epmd", ["-d"], (log) => log.includes("epmd running"));
  } catch (error) {
    await stop();
    throw error;
  }
  return { erlang, cookie: randomUUID(), port, homes, stop };
}

async function startNode(network: Network, { settings, tls }: RabbitmqOptions): Promise<RabbitmqServer> {
  // Debian's command is a wrapper that turns to the system's own node. The real script lies beside it.
  const script = join(dirname(binaryOf("rabbitmq")), "rabbitmq-server");
  const [port, tlsPort, distributionPort] = [await network.port(), await network.port(), await network.port()];
  const home = createHome("rabbitmq", { env: network.erlang });
  network.homes.push(home);
  const path = (name: string): string => join(home.folder, name);

  function write(name: string, text: string): string {
    writeFileSync(path(name), text);
    return path(name);
  }

  writeFileSync(path(".erlang.cookie"), network.cookie, { mode: 0o400 });
  const lines = Object.entries({
    ...(tls && {
      "listeners.ssl.1": `127.0.0.1:${tlsPort}`,
      "ssl_options.certfile": write("cert.pem", tls.cert),
      "ssl_options.keyfile": write("key.pem", tls.key),
    }),
    ...(tls?.ca && { "ssl_options.cacertfile": write("ca.pem", tls.ca) }),
    ...settings,
  }).map(([name, value]) => `${name} = ${value}\n`);
  // Without the file, RabbitMQ does not load its configuration schemas, and starts sooner.
  if (lines.length > 0) write("rabbitmq.conf", lines.join(""));

  const variables = Object.entries({
    HOME: home.folder,
    RABBITMQ_NODENAME: nameOf(port),
    RABBITMQ_NODE_IP_ADDRESS: "127.0.0.1",
    RABBITMQ_NODE_PORT: port,
    RABBITMQ_DIST_PORT: distributionPort,
    RABBITMQ_CONF_ENV_FILE: path("rabbitmq-env.conf"),
    RABBITMQ_CONFIG_FILE: path("rabbitmq"),
    RABBITMQ_CONFIG_FILES: path("conf.d"),
    RABBITMQ_ADVANCED_CONFIG_FILE: path("advanced.config"),
    RABBITMQ_ENABLED_PLUGINS_FILE: write("enabled_plugins", "[].\n"),
    RABBITMQ_MNESIA_BASE: path("data"),
    RABBITMQ_LOG_BASE: path("log"),
    RABBITMQ_LOGS: "-",
    // With this the script becomes the Erlang VM and does not fork it, so its exit means that the ports are free.
    RABBITMQ_ALLOW_INPUT: "true",
    // A message that expires while its target queue is still starting is otherwise moved three minutes later.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: "-noinput -rabbit dead_letter_worker_publisher_confirm_timeout 3000",
    // By default every node pins its schedulers to the same cores.
    RABBITMQ_SCHEDULER_BIND_TYPE: "u",
  }).map(([name, value]) => `${name}=${value}`);
  const start = (): Promise<void> =>
    home.start("env", [...variables, script], (log) => log.includes("Server startup complete"));

  await start();
  return {
    url: `amqp://guest:guest@127.0.0.1:${port}`,
    port,
    tlsUrl: tls && `amqps://guest:guest@127.0.0.1:${tlsPort}`,
    control: (...args) => home.run("env", [...variables, join(dirname(script), "rabbitmqctl"), ...args]),
    kill: () => home.end(),
    freeze: () => home.signal("SIGSTOP"),
    thaw: () => home.signal("SIGCONT"),
    async restart() {
      home.signal("SIGCONT");
      await home.end("SIGTERM");
      await start();
    },
    stop: network.stop,
  };
}
