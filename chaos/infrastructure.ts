import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { startConsul } from "../test/servers/consul.ts";
import { freePort } from "../test/servers/free-port.ts";
import { startKafka, startKafkaCluster } from "../test/servers/kafka.ts";
import { type PostgresServer, startPostgres } from "../test/servers/postgres.ts";
import { startRabbitmqCluster } from "../test/servers/rabbitmq.ts";
import { type BrokerNode, Cluster } from "./cluster.ts";
import type { Options } from "./options.ts";
import { FaultyProxy } from "./proxy.ts";
import type { RemoteAddress, StoreAddress } from "./replica/protocol.ts";
import { rotated } from "./rotated.ts";
import { connectSql } from "./sql.ts";
import type { AppName } from "./topology.ts";
import { isKafkaWhole, isRabbitmqWhole } from "./wholeness.ts";

interface Server {
  kill(): Promise<void>;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

type RegistryAddress = Extract<RemoteAddress, { kind: "mesh" }>["registry"];

/** The servers of one run, and the proxies through which the apps reach them and each other. */
export class Infrastructure {
  readonly servers = new Map<string, Server>();
  readonly proxies: FaultyProxy[] = [];
  /** The broker, if it has several nodes. A single one is among the servers. */
  cluster: Cluster | undefined;
  /** Empties the registry, where there is one. */
  wipeRegistry: (() => Promise<void>) | undefined;
  readonly #options: Options;
  readonly #folder: string;
  readonly #ports = new Set<number>();
  #stopCluster: (() => Promise<void>) | undefined;
  #postgres: { readonly server: PostgresServer; readonly port: number } | undefined;

  constructor(options: Options, folder: string) {
    this.#options = options;
    this.#folder = folder;
  }

  /** Makes a database. The checker goes to it directly, and the apps through a proxy. */
  async addStore(
    name: AppName | "registry",
    kind = this.#options.store,
  ): Promise<Record<"direct" | "proxied", StoreAddress>> {
    if (kind === "sqlite") {
      const file = { kind, at: join(this.#folder, `${name}.db`) };
      return { direct: file, proxied: file };
    }
    if (this.#postgres === undefined) {
      const server = await startPostgres({ settings: { max_connections: 300 } });
      this.servers.set("postgres", server);
      this.#postgres = { server, port: await this.#front("postgres", server.port) };
    }
    const url = await this.#postgres.server.createDatabase();
    return { direct: { kind, at: url }, proxied: { kind, at: withPort(url, this.#postgres.port) } };
  }

  /** Starts the broker or the registry. The result gives each replica its address. */
  async addRemote(): Promise<(replica: string) => Promise<RemoteAddress>> {
    const kind = this.#options.remote;
    if (kind !== "mesh") {
      const nodes = await (kind === "kafka" ? this.#addKafka() : this.#addRabbitmq());
      let places = 0;
      // Each place begins one node further on, so that all of them have clients.
      return async () => ({ kind, nodes: rotated(nodes, places++) });
    }
    const registry = await this.#addRegistry();
    const key = randomBytes(32).toString("base64");
    return async (replica) => {
      const port = await this.#reservePort();
      return { kind, key, registry, port, advertise: `127.0.0.1:${await this.#front(replica, port)}` };
    };
  }

  async stop(): Promise<void> {
    for (const proxy of this.proxies) proxy.close();
    await Promise.all([...this.servers.values()].map((server) => server.stop()));
    await this.#stopCluster?.();
  }

  /** Like `#addRabbitmq`, it resolves to the address of each node's proxy. */
  async #addKafka(): Promise<string[]> {
    const proxyPorts: number[] = [];
    while (proxyPorts.length < this.#options.nodes) proxyPorts.push(await this.#reservePort());
    if (proxyPorts.length === 1) {
      const server = await startKafka({ proxyPort: proxyPorts[0] });
      this.servers.set("kafka", server);
      await this.#front("kafka", server.proxiedPort, proxyPorts[0]);
    } else {
      const { nodes, stop } = await startKafkaCluster({ proxyPorts });
      this.#addCluster(nodes, () => isKafkaWhole(nodes), stop);
      for (const [index, { proxiedPort }] of nodes.entries()) {
        await this.#front(this.#nodeName(index), proxiedPort, proxyPorts[index]);
      }
    }
    return proxyPorts.map((port) => `127.0.0.1:${port}`);
  }

  async #addRabbitmq(): Promise<string[]> {
    const { nodes, stop } = await startRabbitmqCluster({}, this.#options.nodes);
    if (nodes.length === 1) this.servers.set("rabbitmq", nodes[0] as Server);
    else this.#addCluster(nodes, () => isRabbitmqWhole(nodes), stop);
    const urls: string[] = [];
    for (const { url, port } of nodes) urls.push(withPort(url, await this.#front(this.#nodeName(urls.length), port)));
    return urls;
  }

  #addCluster(
    servers: readonly Omit<BrokerNode, "name" | "isInUse">[],
    isWhole: () => Promise<boolean>,
    stop: () => Promise<void>,
  ): void {
    const nodes = servers.map((server, index) => {
      const name = this.#nodeName(index);
      const isInUse = async (): Promise<boolean> =>
        this.proxies.find((proxy) => proxy.name === name)?.isInUse() ?? false;
      return { ...server, name, isInUse };
    });
    this.cluster = new Cluster(nodes, isWhole);
    this.#stopCluster = stop;
  }

  #nodeName(index: number): string {
    const { remote, nodes } = this.#options;
    return nodes === 1 ? remote : `${remote}-${index + 1}`;
  }

  async #addRegistry(): Promise<RegistryAddress> {
    const { registry: kind = "local" } = this.#options;
    if (kind === "consul") {
      const server = await startConsul();
      this.servers.set("consul", server);
      this.wipeRegistry = async () => {
        await server.api("DELETE", "kv/wirepact/?recurse");
        const services = Object.keys((await server.api("GET", "agent/services")) as object);
        await Promise.allSettled(services.map((id) => server.api("PUT", `agent/service/deregister/${id}`)));
      };
      return { kind, at: withPort(server.url, await this.#front("consul", Number(new URL(server.url).port))) };
    }
    const { direct, proxied } = await this.addStore("registry", kind === "local" ? "sqlite" : "postgres");
    this.wipeRegistry = async () => {
      const sql = connectSql(direct);
      const statements =
        kind === "local"
          ? ["DELETE FROM wirepact_registry_records", "DELETE FROM wirepact_registry_instances"]
          : ["DROP SCHEMA wirepact_registry CASCADE"];
      try {
        for (const statement of statements) await sql.query(statement);
      } finally {
        await sql.close();
      }
    };
    return { kind, at: proxied.at };
  }

  /** Resolves to the port to call in place of the target. A soak has no faults, and needs no proxy but Kafka's. */
  async #front(name: string, target: number, fixedPort?: number): Promise<number> {
    if (this.#options.soak && fixedPort === undefined) return target;
    const port = fixedPort ?? (await this.#reservePort());
    const proxy = new FaultyProxy(name, target);
    await proxy.listen(port);
    this.proxies.push(proxy);
    return port;
  }

  async #reservePort(): Promise<number> {
    const port = await freePort();
    if (this.#ports.has(port)) return this.#reservePort();
    this.#ports.add(port);
    return port;
  }
}

function withPort(url: string, port: number): string {
  return Object.assign(new URL(url), { port }).href;
}
