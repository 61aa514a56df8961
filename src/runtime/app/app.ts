import type { Codec } from "../../codec/codec.ts";
import { maxValuesOf } from "../../codec/count.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Event } from "../../contract/event.ts";
import { canonicalName, checkName } from "../../contract/names.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import type { AnyService } from "../../contract/service.ts";
import { Admissions } from "../../flow/admissions.ts";
import { type Logger, stderrLogger, withFields } from "../../flow/logger.ts";
import { started } from "../../flow/maybe.ts";
import type { AppReadiness, Transport } from "../../transports/port/transport.ts";
import { connect, type LinkedClientSettings } from "../call/client.ts";
import type { Client, ClientOptions } from "../call/types.ts";
import { checkMiddleware, type Middleware } from "../handler/middleware.ts";
import { type ContextChanges, currentScope, scopes } from "../handler/scope.ts";
import { EventPublisher, type PublisherSettings } from "../publish/publisher.ts";
import type { PublisherOn, PublisherOptions } from "../publish/types.ts";
import type { ServiceHandler } from "../serve/route.ts";
import { type ServerSettings, serve } from "../serve/server.ts";
import type { Handlers, ServeOptions } from "../serve/types.ts";
import type { BatchHandler, BatchOptions } from "../subscribe/batches.ts";
import type { Handler, SubscriberSettings } from "../subscribe/settings.ts";
import { EventSubscriber } from "../subscribe/subscriber.ts";
import type { DataOf, EventHandler, FaultCheck, Subscribable, SubscribeOptions } from "../subscribe/types.ts";
import { type Extension, extensionKey, type Host } from "./host.ts";
import { Lifecycle, type StartOptions, type StopOptions } from "./lifecycle.ts";

export interface AppOptions<Key extends string = never> {
  /** Processes with the same name are replicas of one app. "Order Service" and "order-service" are one name. */
  readonly name: string;
  /** Default: warnings and errors on stderr. A pino logger fits. */
  readonly logger?: Logger;
  /** Writes what this app sends. It reads JSON too, whatever this is. Default: JSON. */
  readonly codec?: Codec;
  /** The most values in a body that this app sends or reads. An object counts as at least 5. Default: 250,000. */
  readonly maxValues?: number;
  /** The names of the values that this app takes from a message's execution context and passes on. */
  readonly context?: readonly Key[];
  /** Wraps every handler, and every request of a client. The first is outermost. */
  readonly middleware?: readonly Middleware[];
  /** Transports to start though no registration names them, such as a bus that an operator's script inspects. */
  readonly transports?: readonly Transport[];
  /** What running requests may hold together. Past it, new ones are refused. Default: a quarter of the heap's limit. */
  readonly maxAdmittedBytes?: number;
}

const knownOptions: KnownOptions<AppOptions<string>> = {
  name: true,
  logger: true,
  codec: true,
  maxValues: true,
  context: true,
  middleware: true,
  transports: true,
  maxAdmittedBytes: true,
};

export interface App<Key extends string = never> {
  /** In its canonical form. */
  readonly name: string;
  /** Registers a handler for each of a service's operations, on one transport or several. */
  serve<S extends AnyService, Via extends Transport | readonly Transport[], Auth = unknown>(
    service: S,
    handlers: Handlers<NoInfer<S>, Auth, Key>,
    options: ServeOptions<NoInfer<S>, Via, Auth>,
  ): void;
  /** Registers that this app calls a service. The result works once the app has started. */
  client<S extends AnyService, T extends Transport>(service: S, options: ClientOptions<NoInfer<S>, T>): Client<S>;
  /** Registers that this app publishes an event. The result works once the app has started. */
  publisher<Input, Keyed extends boolean, T extends Transport>(
    event: Event<Input, unknown, Keyed>,
    options: PublisherOptions<T, NoInfer<Keyed>>,
  ): PublisherOn<T, Input>;
  /** Registers a handler for an event, or for its faults. */
  subscribe<E extends Subscribable, T extends Transport, Result, Transactional extends boolean = false, Auth = unknown>(
    event: E,
    handler: EventHandler<NoInfer<E>, NoInfer<T>, NoInfer<Transactional>, Key, Result>,
    options: SubscribeOptions<T, NoInfer<E>["keyed"], Transactional, Auth, DataOf<NoInfer<E>>> &
      FaultCheck<NoInfer<E>, T>,
  ): void;
  /** Registers a handler that takes an event's messages in batches. `concurrency` and `timeoutMs` are for batches. */
  subscribeMany<
    E extends Subscribable,
    T extends Transport,
    Result,
    Transactional extends boolean = false,
    Auth = unknown,
  >(
    event: E,
    handler: BatchHandler<NoInfer<E>, NoInfer<T>, NoInfer<Transactional>, Key, Result>,
    options: SubscribeOptions<T, NoInfer<E>["keyed"], Transactional, Auth, DataOf<NoInfer<E>>> &
      FaultCheck<NoInfer<E>, T> &
      BatchOptions,
  ): void;
  /** Runs some work with a changed execution context, which follows whatever the work sends. */
  withContext<Result>(changes: ContextChanges<Key>, work: () => PromiseLike<Result>): Promise<Result>;
  withContext<Result>(changes: ContextChanges<Key>, work: () => Result): Result;
  /** Checks every registration, reporting all problems at once, and then starts. A failed start undoes itself. */
  start(options?: StartOptions): Promise<void>;
  readiness(): Promise<AppReadiness>;
  /** Stops advertising and intake, lets running handlers finish, then closes. Sending works until it closes. */
  stop(options?: StopOptions): Promise<void>;
}

/** Makes an app. Register everything, then `start()` it. */
export function createApp<const Key extends string = never>(options: AppOptions<Key>): App<Key> {
  checkOptions("createApp()", options, knownOptions);
  const name = canonicalName("app", options?.name);
  const { logger = stderrLogger, codec = json, context = [] } = options;
  checkMethods("logger", logger, ["debug", "info", "warn", "error"]);
  checkMethods("codec", codec, ["encode", "decode"]);
  if (!Array.isArray(context)) throw new WirepactError("invalid_config", "context must be an array of names.");
  const appLogger = withFields(logger, { app: name });
  const host: Host = {
    name,
    logger: appLogger,
    admissions: new Admissions(options.maxAdmittedBytes, appLogger),
    codecs: codec.contentType === json.contentType ? [codec] : [codec, json],
    maxValues: maxValuesOf(options.maxValues),
    contextKeys: context.map((key) => checkName("context value", key)),
    middleware: checkMiddleware(options.middleware),
    linkTo: (via) => lifecycle.linkTo(via),
  };
  const lifecycle = new Lifecycle(host);
  for (const via of options.transports ?? []) {
    checkMethods("transport", via, ["link"]);
    lifecycle.register({ via, problems: [] });
  }

  function publisher(event: Event, settings: PublisherSettings): unknown {
    const { registration, ...methods } = new EventPublisher(host, event, settings);
    lifecycle.register(registration);
    return methods;
  }

  function subscribe(event: Subscribable, handler: Handler, settings: SubscriberSettings): void {
    lifecycle.register(new EventSubscriber(host, event, handler, settings).registration);
  }

  function subscribeMany(event: Subscribable, handler: Handler, settings: SubscriberSettings): void {
    lifecycle.register(new EventSubscriber(host, event, handler, settings, true).registration);
  }

  function serveOn(service: AnyService, handlers: Record<string, ServiceHandler>, settings: ServerSettings): void {
    for (const registration of serve(host, service, handlers, settings)) lifecycle.register(registration);
  }

  function client(service: AnyService, settings: LinkedClientSettings): unknown {
    const { registration, methods } = connect(host, service, settings);
    lifecycle.register(registration);
    return methods;
  }

  function withContext(changes: ContextChanges, work: () => unknown): unknown {
    return scopes.run(currentScope().with(changes, host.contextKeys), () => started(work()));
  }

  const extension: Extension = { host, register: (registration) => lifecycle.register(registration) };
  return {
    ...{ [extensionKey]: extension },
    name,
    serve: serveOn as App<Key>["serve"],
    client: client as App<Key>["client"],
    publisher: publisher as App<Key>["publisher"],
    subscribe: subscribe as unknown as App<Key>["subscribe"],
    subscribeMany: subscribeMany as unknown as App<Key>["subscribeMany"],
    withContext: withContext as App<Key>["withContext"],
    start: (startOptions) => lifecycle.start(startOptions),
    readiness: () => lifecycle.readiness(),
    stop: (stopOptions) => lifecycle.stop(stopOptions),
  };
}

/** A missing method would otherwise show only at the first failure or message, in background work. */
function checkMethods<T>(option: string, value: T, methods: readonly (keyof T & string)[]): void {
  if (methods.every((method) => typeof value?.[method] === "function")) return;
  throw new WirepactError("invalid_config", `The ${option} must have these methods: ${methods.join(", ")}.`);
}
