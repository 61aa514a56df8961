import { isIP } from "node:net";
import type { Admin, BaseOptions, metadataV12 } from "@platformatic/kafka";
import { maxTimerMs } from "../../contract/numbers.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import { Client, type DriverClient, responseIn } from "./client.ts";
import { driver } from "./driver.ts";
import { check, isLasting, KafkaError, reasonOf, tooOld } from "./errors.ts";
import { type Address, labelOf, type Settings } from "./settings.ts";

/** A topic as the cluster last described it. */
export interface Layout {
  /** A topic that is deleted and made again has another id. */
  readonly id: string;
  /** By partition. One that has no leader at present is `undefined`. Each broker is always the same object. */
  readonly leaders: readonly (Address | undefined)[];
}

/** How long a layout is trusted while nothing fails. It bounds the time to notice added partitions. */
export const layoutAgeMs = 30_000;
/** How long a broker may take over a question before the next is asked too. */
const headStartMs = 500;
/** The newest request that the driver cannot do without. It came with Kafka 3.0. */
const needed = { name: "FindCoordinator", version: 4 };

/**
 * Makes the driver's clients, and knows which broker answers. The driver asks the first broker that accepts a
 * connection, as a hung one does for ever, so each client is given one address that follows the latest answer.
 */
export class Cluster {
  readonly settings: Settings;
  /** Closes every client. */
  readonly closing: AbortSignal;
  readonly admin: Client<Admin>;
  readonly #options: BaseOptions;
  readonly #answering: { host: string; port: number };
  readonly #addresses = new Map<string, Address>();
  /** A client for each address, so that readiness never queues behind other work. */
  readonly #probes = new Map<Address, Client<Admin>>();
  readonly #everListed = new Set<Address>();
  #listed: readonly Address[] = [];
  #listing: Promise<readonly Address[]> | undefined;

  constructor(settings: Settings, clientId: string, closing: AbortSignal) {
    const { brokers, tls, sasl } = settings;
    this.settings = settings;
    this.closing = closing;
    this.#answering = { ...(brokers[0] as Address) };
    this.#options = {
      clientId,
      bootstrapBrokers: [this.#answering],
      // Callers try again, since only they know how long a message may wait. `Client` bounds each try.
      retries: false,
      requestTimeout: maxTimerMs,
      timeout: 10_000,
      metadataMaxAge: 0,
      ...(tls && { tls, tlsServerName: tls.servername ?? brokers.every(({ host }) => isIP(host) === 0) }),
      ...(sasl && { sasl: sasl as NonNullable<BaseOptions["sasl"]> }),
    };
    this.admin = this.open((options) => new (driver().Admin)(options));
  }

  /** A broker answers a connection's requests in turn, so whoever makes requests that wait has a client of its own. */
  open<Inner extends DriverClient>(create: (options: BaseOptions) => Inner): Client<Inner> {
    return new Client(create({ ...this.#options }), this.closing, async () => {
      const listed = await this.brokers();
      return [...this.#everListed].filter((address) => !listed.includes(address)).map(labelOf);
    });
  }

  /** The brokers that the cluster takes to be alive. */
  brokers(): Promise<readonly Address[]> {
    this.#listing ??= this.#askAny(undefined)
      .then(() => this.#listed)
      .finally(() => {
        this.#listing = undefined;
      });
    return this.#listing;
  }

  /** Gives `undefined` for a topic that does not exist, and never makes the broker create it. */
  async describe(topic: string): Promise<Layout | undefined> {
    const layout = await this.#askAny(topic);
    if (layout?.leaders.length === 0)
      throw new KafkaError("unavailable", `Kafka topic "${topic}" has no partitions yet.`);
    return layout;
  }

  async #askAny(topic: string | undefined): Promise<Layout | undefined> {
    const candidates = [this.#answering, ...this.#listed, ...this.settings.brokers].map((own) => this.#intern(own));
    const asked: Promise<readonly [Address, Layout | undefined]>[] = [];
    for (const address of new Set(candidates)) {
      const asking = this.#askOne(address, topic).then((layout) => [address, layout] as const);
      asked.push(asking);
      try {
        if (await finishesBefore(Promise.race([asking, Promise.any(asked)]), this.closing, headStartMs)) break;
      } catch (error) {
        if (isLasting(error)) throw error;
      }
    }
    const [address, layout] = await Promise.any(asked).catch(({ errors }: AggregateError) => Promise.reject(errors[0]));
    Object.assign(this.#answering, address);
    return layout;
  }

  async #askOne(address: Address, topic: string | undefined): Promise<Layout | undefined> {
    const probe =
      this.#probes.get(address) ??
      this.open((options) => new (driver().Admin)({ ...options, bootstrapBrokers: [address] }));
    this.#probes.set(address, probe);
    const action = topic === undefined ? "list its brokers" : `describe topic "${topic}"`;
    const asking = probe.ask(action, async (admin) => {
      if (topic === undefined && !(await isNewEnough(admin))) throw tooOld(`Kafka at ${labelOf(address)}`);
      return this.#read(admin, topic, action);
    });
    return asking.catch((error) =>
      reasonOf(error) === "UNKNOWN_TOPIC_OR_PARTITION" ? undefined : Promise.reject(error),
    );
  }

  async #read(admin: Admin, topic: string | undefined, action: string): Promise<Layout | undefined> {
    try {
      const { brokers, topics } = await admin.metadata({ topics: topic ? [topic] : [], forceUpdate: true });
      // It would keep every topic, and ask other brokers when its own is away.
      admin.clearMetadata();
      const found = topics.get(topic ?? "");
      const byId = this.#list(brokers);
      return found && { id: found.id, leaders: found.partitions.map(({ leader }) => byId.get(leader)) };
    } catch (error) {
      // One partition without a leader is an error to the driver, though the others can be used.
      const { brokers, topics } = responseIn<metadataV12.MetadataResponse>(error);
      const { errorCode = -1, topicId = "", partitions = [] } = topics[0] ?? {};
      check(errorCode, action);
      const byId = this.#list(new Map(brokers.map((broker) => [broker.nodeId, broker])));
      const inOrder = partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
      return { id: topicId, leaders: inOrder.map(({ leaderId }) => byId.get(leaderId)) };
    }
  }

  #list(brokers: ReadonlyMap<number, Address>): Map<number, Address> {
    if (brokers.size === 0) throw new KafkaError("unavailable", "Kafka's metadata lists no broker.");
    const byId = new Map([...brokers].map(([id, broker]) => [id, this.#intern(broker)]));
    this.#listed = [...byId.values()];
    for (const address of this.#listed) this.#everListed.add(address);
    return byId;
  }

  #intern({ host, port }: Address): Address {
    const label = labelOf({ host, port });
    if (!this.#addresses.has(label)) this.#addresses.set(label, { host, port });
    return this.#addresses.get(label) as Address;
  }
}

async function isNewEnough(admin: Admin): Promise<boolean> {
  try {
    return (await admin.listApis()).some(
      ({ name, maxVersion }) => name === needed.name && maxVersion >= needed.version,
    );
  } catch (error) {
    // Before 2.4, a broker refuses the question, in a shorter form than the driver expects.
    if ((error as NodeJS.ErrnoException).code?.endsWith("OUT_OF_BOUNDS")) return false;
    throw error;
  }
}
