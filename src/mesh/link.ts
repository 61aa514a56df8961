import type { SecureContextOptions } from "node:tls";
import { messageOf } from "../contract/errors.ts";
import type { RemoteHost, RemoteLink, RemoteMessage, SendResult } from "../durable/ports/remote.ts";
import { Outage } from "../flow/loop.ts";
import type { ListenOptions } from "../http/binding.ts";
import { HttpClient } from "../http/client.ts";
import { type Listener, listen } from "../http/listener.ts";
import { NodeMount } from "../http/mounting/mounts.ts";
import type { Readiness } from "../transports/port/transport.ts";
import { meshUrl } from "./joining/advertised-url.ts";
import type { Membership } from "./joining/membership.ts";
import { Presence } from "./joining/presence.ts";
import { asking } from "./peers.ts";
import { Receiver } from "./receiving/receiver.ts";
import type { Reception } from "./receiving/reception.ts";
import type { Registry, RegistrySession } from "./registry.ts";
import { Sender } from "./sending/sender.ts";
import { type Keyring, Tokens } from "./token.ts";

export interface Settings {
  readonly cluster: string;
  readonly keys: Keyring;
  readonly registry: Registry;
  readonly listen: ListenOptions | undefined;
  readonly advertise: string | undefined;
  readonly tls: SecureContextOptions | undefined;
  readonly replaceStore: string | undefined;
  readonly announceIntervalMs: number;
}

/** What a link needs of its `mesh()`. */
export interface Owner {
  readonly reception: Reception;
  isMounted(): boolean;
  /** It may refuse a start by throwing. */
  onStart(): void;
}

/** What a link holds between `start` and `close`. A start that fails leaves it part filled. */
interface Run {
  session?: RegistrySession;
  client?: HttpClient;
  sender?: Sender;
  receiver?: Receiver;
  listener?: Listener;
  presence?: Presence;
  url?: string;
  drained?: Promise<void>;
}

export class MeshLink implements RemoteLink {
  readonly #settings: Settings;
  readonly #host: RemoteHost;
  readonly #owner: Owner;
  #run: Run | undefined;

  constructor(settings: Settings, host: RemoteHost, owner: Owner) {
    this.#settings = settings;
    this.#host = host;
    this.#owner = owner;
  }

  get isOpen(): boolean {
    return this.#run !== undefined;
  }

  get url(): string | undefined {
    return this.#run?.url;
  }

  async start(): Promise<void> {
    this.#owner.onStart();
    const settings = this.#settings;
    const { cluster, registry } = settings;
    const host = this.#host;
    const session = registry.open(cluster);
    const client = new HttpClient({ tls: settings.tls, connectTimeoutMs: 3000 });
    const tokens = new Tokens(settings.keys, cluster, host.app);
    const run: Run = { session, client };
    this.#run = run;
    const membership: Membership = {
      cluster,
      host,
      session,
      ask: asking(client, tokens),
      registryOutage: new Outage(`The registry (${registry.name})`, host.logger),
      storeOutage: new Outage("The mesh's use of the store", host.logger),
    };
    run.sender = new Sender(membership, tokens, client);
    const { reception } = this.#owner;
    run.receiver = new Receiver(membership, tokens, settings.listen);
    reception.receiver = run.receiver;
    if (settings.listen !== undefined) {
      run.listener = await listen("The mesh", settings.listen, (request, response) =>
        reception.accept(new NodeMount(request, response)),
      );
      if (run.drained !== undefined) return run.listener.drain(AbortSignal.abort());
    }
    run.url = meshUrl(run.listener?.url, settings.advertise, registry);
    run.presence = new Presence(membership, { ...settings, url: run.url });
    run.receiver.desk = run.presence;
    await run.presence.join();
  }

  async announce(): Promise<void> {
    await this.#run?.presence?.announce();
  }

  async introduce(): Promise<void> {
    await this.#run?.presence?.introduce();
  }

  async catchUp(signal: AbortSignal): Promise<void> {
    await this.#run?.presence?.catchUp(signal);
  }

  async send(destination: string, messages: readonly RemoteMessage[], signal: AbortSignal): Promise<SendResult> {
    const sender = this.#run?.sender;
    if (sender === undefined) return { kind: "held", reason: notRunning };
    return sender.send(destination, messages, signal).catch((error) => ({ kind: "unknown", reason: messageOf(error) }));
  }

  readiness(): Readiness {
    const { presence, drained } = this.#run ?? {};
    if (presence?.isReady && drained === undefined) {
      const isServed = this.#settings.listen !== undefined || this.#owner.isMounted();
      return isServed ? { state: "ready" } : { state: "not-ready", detail: unmounted };
    }
    const detail = presence === undefined || drained !== undefined ? notRunning : unchecked;
    return { state: "not-ready", detail: presence?.conflict?.message ?? detail };
  }

  async drain(deadline: AbortSignal): Promise<void> {
    const run = this.#run;
    if (run === undefined) return;
    run.drained ??= Promise.resolve(run.presence?.withdraw(deadline)).then(async () => {
      await Promise.all([run.receiver?.drain(deadline), run.listener?.drain(deadline)]);
    });
    await run.drained;
  }

  async close(): Promise<void> {
    await this.drain(AbortSignal.abort());
    const { presence, sender, client, session } = this.#run ?? {};
    this.#run = undefined;
    await Promise.all([presence?.close(), sender?.close(), client?.close()]);
    await session?.close();
  }
}

const notRunning = "The mesh is not running.";
const unmounted = "The mesh has listen: false, and is not mounted. Mount its handler in the app's server.";
const unchecked = "The mesh does not yet know whether the app's other processes share this store.";
