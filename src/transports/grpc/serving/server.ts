import { WirepactError } from "../../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../../contract/options.ts";
import { Arrivals } from "../../../http/arrivals.ts";
import { knownListen, type ListenOptions } from "../../../http/binding.ts";
import { Unread, type UnreadOptions, unreadLimitsOf } from "../../../http/unread.ts";
import { operationPath } from "../../port/calls.ts";
import { type AdvertiseOptions, addresseeOf, checkAdvertiseOptions, type Listing } from "../../port/discovery.ts";
import type { Link, Plan, Readiness, Transport } from "../../port/transport.ts";
import { type GrpcOptions, type Settings, semantics, settingsOf } from "../settings.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { Conversation, Desk, Method } from "./exchange.ts";
import { Health } from "./health.ts";
import { type GrpcListener, listen } from "./listener.ts";
import { Readers } from "./readers.ts";
import { reflectionMethods } from "./reflection.ts";

export interface GrpcServerOptions extends GrpcOptions, AdvertiseOptions, UnreadOptions {
  /** Default: 127.0.0.1 and a free port, without TLS. */
  readonly listen?: ListenOptions | undefined;
  /** How long a request may take to arrive. Default: 60 s. */
  readonly receiveTimeoutMs?: number | undefined;
  /** With `proto`: whether any caller may ask for its definitions. Default: if @grpc/reflection is installed. */
  readonly reflection?: boolean | undefined;
}

const knownOptions: KnownOptions<GrpcServerOptions> = {
  listen: knownListen,
  proto: true,
  reflection: "boolean",
  receiveTimeoutMs: true,
  maxMessageBytes: true,
  maxUnreadBytes: true,
  unreadTimeoutMs: true,
  keepAliveMs: true,
  discovery: true,
  advertise: true,
};

const facets = Object.freeze({ publisher: false, subscribe: false, serve: true, client: false } as const);

export interface GrpcServer extends Transport<typeof semantics, typeof facets> {
  /** Where it listens, once its app has started, such as "http://127.0.0.1:9090". */
  readonly url: string;
}

/** Serves calls and streams over gRPC, with the standard health service. It belongs to one app at a time. */
export function grpcServer(options: GrpcServerOptions = {}): GrpcServer {
  checkOptions("grpcServer()", options, knownOptions);
  checkAdvertiseOptions("grpcServer", options);
  if (
    options.reflection !== undefined &&
    options.reflection !== false &&
    (options.reflection !== true || !options.proto)
  ) {
    throw new WirepactError("invalid_config", "The reflection of grpcServer must be false, or true along with proto.");
  }
  const receiveTimeoutMs = wholeNumber("receiveTimeoutMs", options.receiveTimeoutMs ?? 60_000, { max: maxTimerMs });
  const shared = settingsOf("grpcServer()", options);
  const settings = { ...shared, receiveTimeoutMs, arrivals: new Arrivals(options.listen, shared.maxMessageBytes) };
  const unreadLimits = unreadLimitsOf(options, shared.maxMessageBytes);
  let current: ServerLink | undefined;
  return {
    name: "grpcServer",
    semantics,
    facets,
    maxMessageBytes: settings.maxMessageBytes,
    formats: settings.definition,
    check: ({ served }) =>
      settings.definition?.check(
        "serve",
        "grpcServer",
        served.map(({ name }) => name),
      ) ?? [],
    get url(): string {
      if (current?.url !== undefined) return current.url;
      throw new WirepactError("not_running", "grpcServer has no url until it listens. Await its app's start() first.");
    },
    link(plan: Plan): Link {
      if (current?.isClosed === false) {
        throw new WirepactError(
          "invalid_config",
          `This grpcServer belongs to another app. Give "${plan.app}" its own.`,
        );
      }
      const readers = new Readers(new Unread(unreadLimits, plan.logger));
      current = new ServerLink(plan, options, { ...settings, readers });
      return current;
    },
  };
}

/**
 * While it drains it stays connected and refuses new calls. Health checks get their answer that way, and running
 * calls are safe: grpc-js drops a connection whose keep-alive ping falls due after a GOAWAY.
 */
class ServerLink implements Link {
  readonly #plan: Plan;
  readonly #options: GrpcServerOptions;
  readonly #settings: Settings & Desk;
  readonly #dispatcher: Dispatcher;
  readonly #health: Health;
  #listener: GrpcListener | undefined;
  #listing: Listing | undefined;
  #readiness: Readiness = { state: "not-ready", detail: "It is not listening." };
  isClosed = false;

  constructor(plan: Plan, options: GrpcServerOptions, settings: Settings & Desk) {
    this.#plan = plan;
    this.#options = options;
    this.#settings = settings;
    const { discovery } = options;
    this.#dispatcher = new Dispatcher(settings.maxMessageBytes, discovery && addresseeOf({ app: plan.app, discovery }));
    this.#health = new Health(plan.served.map(({ name }) => name));
  }

  get url(): string | undefined {
    return this.#listener?.url;
  }

  async open(): Promise<void> {
    if (!this.#plan.workers) this.#readiness = { state: "unknown", detail: "The app was started without workers." };
  }

  async listen(): Promise<void> {
    const methods = new Map<string, Method | Conversation>([...this.#health.methods(), ...this.#reflection()]);
    for (const route of this.#plan.served.flatMap(({ routes }) => routes)) {
      const typed = this.#settings.definition?.of(route.operation);
      methods.set(typed?.path ?? operationPath(route.operation), (exchange, request) => {
        exchange.isTyped = typed !== undefined;
        this.#dispatcher.dispatch(route, exchange, request);
      });
    }
    this.#listener = await listen(this.#options.listen ?? {}, this.#settings, methods);
    this.#readiness = { state: "ready" };
    const { app, logger } = this.#plan;
    const { discovery, advertise } = this.#options;
    this.#listing = discovery?.list({ app, protocol: "grpc", logger, listenerUrl: this.#listener.url, advertise });
    await this.#listing?.listed();
  }

  #reflection(): [path: string, method: Conversation][] {
    const { served, logger } = this.#plan;
    const typed = served.flatMap(({ name, routes: [route] }) => {
      const method = route && this.#settings.definition?.of(route.operation);
      return method === undefined ? [] : { name, descriptors: method.descriptors };
    });
    if (typed.length === 0) return [];
    return reflectionMethods(
      this.#options.reflection,
      logger,
      new Set(typed.map(({ descriptors }) => descriptors)),
      typed.map(({ name }) => name),
    );
  }

  async readiness(): Promise<Readiness> {
    return this.#readiness;
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.#readiness = { state: "not-ready", detail: "It is stopping." };
    if (this.#listing !== undefined) await this.#listing.withdraw(deadline);
    this.#health.drain();
    await Promise.all([this.#dispatcher.drain(deadline), this.#listing?.forgotten(deadline)]);
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#health.close();
    await this.#listener?.close(deadline);
    this.isClosed = true;
  }
}
