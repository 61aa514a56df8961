import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { binaryOf, cacheOf } from "./binary.ts";
import { freePort } from "./free-port.ts";
import { createHome } from "./home.ts";

export interface KafkaServerOptions {
  /** Broker settings, such as `{ "message.max.bytes": 65536 }`. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** Adds a listener that asks for this account, by SASL PLAIN. */
  readonly sasl?: { readonly username: string; readonly password: string };
  /** Adds a TLS listener. Each value is PEM text. */
  readonly tls?: { readonly cert: string; readonly key: string };
  /** Adds a listener that tells its clients to connect to this port, where the caller runs a proxy. */
  readonly proxyPort?: number;
}

export interface KafkaServer {
  /** The plain listener, as `kafka({ brokers })` takes it. */
  readonly brokers: string[];
  readonly port: number;
  /** These answer only with the option of the same name. */
  readonly saslBrokers: string[];
  readonly tlsBrokers: string[];
  /** Where that proxy must forward to. */
  readonly proxiedPort: number;
  /** Crashes the broker: connections break, and `restart()` recovers from its log. */
  kill(): Promise<void>;
  /** Shuts the broker down cleanly if it is running, then starts it with the same ports and data. */
  restart(): Promise<void>;
  /** Ends the broker and deletes its data. */
  stop(): Promise<void>;
}

export interface KafkaNode extends KafkaServer {
  /** Shuts the broker down cleanly, as a rolling restart does. */
  shutDown(): Promise<void>;
  /** Starts it again after `kill()` or `shutDown()`. It is ready only while most of the nodes run. */
  start(): Promise<void>;
  /** Hangs the broker: its sockets stay open, and silent. */
  freeze(): void;
  thaw(): void;
}

export interface KafkaClusterOptions extends Pick<KafkaServerOptions, "settings"> {
  /** Each node's `proxyPort`. */
  readonly proxyPorts?: readonly number[];
}

export interface KafkaCluster {
  /** Each node's plain listener, in the order of `nodes`. */
  readonly brokers: string[];
  readonly nodes: readonly KafkaNode[];
  /** Ends every node and deletes its data. */
  stop(): Promise<void>;
}

interface Ports {
  readonly plain: number;
  readonly proxied: number;
  readonly controller: number;
  readonly sasl: number;
  readonly tls: number;
}

/** Where `scripts/servers.mjs` puts the jars that kafka-pom.xml lists. */
export const kafkaJars = join(cacheOf("kafka"), "jars");

const javaFlags = [
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-XX:-UsePerfData",
  "-Djava.net.preferIPv4Stack=true",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
];

/** Starts one KRaft node, broker and controller, on 127.0.0.1. It ends with this process at the latest. */
export async function startKafka(options: KafkaServerOptions = {}): Promise<KafkaServer> {
  return (await startNodes(1, options)).nodes[0] as KafkaNode;
}

/** Starts three such nodes, of which any one may be away. */
export function startKafkaCluster({ settings, proxyPorts }: KafkaClusterOptions = {}): Promise<KafkaCluster> {
  const own = { "offsets.topic.num.partitions": 3, "min.insync.replicas": 2 };
  return startNodes(3, {
    settings: { ...own, "num.io.threads": 2, "num.network.threads": 2, ...settings },
    proxyPorts,
  });
}

async function startNodes(count: number, options: KafkaServerOptions & KafkaClusterOptions): Promise<KafkaCluster> {
  const java = binaryOf("kafka");
  if (!existsSync(kafkaJars)) throw new Error('Kafka is not installed. Run "node scripts/servers.mjs kafka".');
  const free = new Set<number>();
  while (free.size < 5 * count) free.add(await freePort());
  const left = [...free];
  const take = (): number => left.pop() as number;
  const ports = Array.from({ length: count }, () => ({
    plain: take(),
    proxied: take(),
    controller: take(),
    sasl: take(),
    tls: take(),
  }));
  const clusterId = randomBytes(16).toString("base64url");
  const nodes = ports.map((_, index) =>
    createNode(java, clusterId, ports, index, { proxyPort: options.proxyPorts?.[index], ...options }),
  );
  const stop = async (): Promise<void> => void (await Promise.all(nodes.map((node) => node.stop())));
  const results = await Promise.allSettled(nodes.map((node) => node.format().then(node.start)));
  const failure = results.find((result) => result.status === "rejected");
  if (failure === undefined) return { brokers: nodes.flatMap(({ brokers }) => brokers), nodes, stop };
  await stop();
  throw failure.reason;
}

function createNode(
  java: string,
  clusterId: string,
  all: readonly Ports[],
  index: number,
  { settings, sasl, tls, proxyPort }: KafkaServerOptions,
): KafkaNode & { format(): Promise<void> } {
  const ports = all[index] as Ports;
  const { plain: port, proxied: proxiedPort } = ports;
  const [plain = "", controller = "", secured = "", encrypted = ""] = [
    port,
    ports.controller,
    ports.sasl,
    ports.tls,
  ].map((own) => `127.0.0.1:${own}`);
  const home = createHome("kafka");
  const write = (name: string, text: string): string => {
    writeFileSync(join(home.folder, name), text);
    return join(home.folder, name);
  };
  const listeners = [`PLAINTEXT://${plain}`, sasl && `SASL_PLAINTEXT://${secured}`, tls && `SSL://${encrypted}`]
    .filter(Boolean)
    .join(",");
  const proxied = (at: number | undefined): string => (proxyPort === undefined ? "" : `,PROXIED://127.0.0.1:${at}`);
  const config = {
    "process.roles": "broker,controller",
    "node.id": index + 1,
    "controller.quorum.voters": all.map((own, at) => `${at + 1}@127.0.0.1:${own.controller}`).join(),
    "controller.listener.names": "CONTROLLER",
    listeners: `${listeners}${proxied(proxiedPort)},CONTROLLER://${controller}`,
    "advertised.listeners": listeners + proxied(proxyPort),
    "listener.security.protocol.map":
      "CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SSL:SSL",
    "log.dirs": join(home.folder, "data"),
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": all.length,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": all.length,
    "transaction.state.log.min.isr": 1,
    "log.cleaner.enable": false,
    "log.index.size.max.bytes": 65_536,
    // A restarted broker waits for its own earlier session to lapse.
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 5000,
    ...(sasl && {
      "sasl.enabled.mechanisms": "PLAIN",
      "listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_${sasl.username}="${sasl.password}";`,
    }),
    ...(tls && { "ssl.keystore.type": "PEM", "ssl.keystore.location": write("tls.pem", `${tls.key}\n${tls.cert}`) }),
    ...settings,
  };
  const lines = Object.entries(config).map(([name, value]) => `${name}=${value}\n`);
  const properties = write("server.properties", lines.join(""));
  const heap = all.length === 1 ? ["-Xms256m", "-Xmx512m"] : ["-Xms128m", "-Xmx320m"];
  const jvm = [...heap, ...javaFlags, "-cp", join(kafkaJars, "*")];
  const start = (): Promise<void> =>
    home.start(java, [...jvm, "kafka.Kafka", properties], (log) => log.includes("Kafka Server started"));

  return {
    brokers: [plain],
    port,
    proxiedPort,
    saslBrokers: [secured],
    tlsBrokers: [encrypted],
    async format() {
      mkdirSync(config["log.dirs"]);
      const tool = ["kafka.tools.StorageTool", "format", `--cluster-id=${clusterId}`, "--config", properties];
      await home.run(java, [...jvm, ...tool]);
    },
    start,
    kill: () => home.end(),
    shutDown: () => home.end("SIGTERM"),
    freeze: () => home.signal("SIGSTOP"),
    thaw: () => home.signal("SIGCONT"),
    async restart() {
      await home.end("SIGTERM");
      await start();
    },
    stop: () => home.remove(),
  };
}
