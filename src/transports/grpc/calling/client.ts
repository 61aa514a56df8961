import type { SecureContextOptions } from "node:tls";
import type { ChannelInterface as Channel, Metadata } from "@grpc/grpc-js";
import { json } from "../../../codec/json.ts";
import { messageOf, WirepactError } from "../../../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../../../contract/options.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { InFlight } from "../../../flow/in-flight.ts";
import type { Logger } from "../../../flow/logger.ts";
import { checkClientTls } from "../../../http/tls.ts";
import { Batcher } from "../../kit/batching/batcher.ts";
import { answerSlackBytes, batchHeader } from "../../kit/batching/protocol.ts";
import { Failover } from "../../kit/failover.ts";
import { operationPath, type Reply, type Request } from "../../port/calls.ts";
import { type FindOptions, findOptionsOf } from "../../port/discovery.ts";
import type { Link, Readiness, Transport } from "../../port/transport.ts";
import { type GrpcOptions, type Settings, semantics, settingsOf } from "../settings.ts";
import { metadataNames, wrap } from "../wire.ts";
import { Answers } from "./answers.ts";
import { AnyInstance } from "./any-instance.ts";
import { targetOf } from "./channel.ts";
import { Dialer } from "./dialer.ts";
import { channelInvoker, clientInvoker, type Invoker, type SuppliedClient } from "./invoker.ts";

interface ByUrl extends GrpcOptions {
  /** Such as "http://127.0.0.1:9090", or "https://…" for TLS. */
  readonly url: string;
  /** What to trust (`ca`) and to present (`key`, `cert`). */
  readonly tls?: SecureContextOptions | undefined;
}

interface ByApp extends FindOptions, Omit<ByUrl, "url"> {}

interface ByChannel extends Pick<GrpcOptions, "maxMessageBytes" | "proto"> {
  /** A grpc-js channel, which keeps its own settings and stays open after `stop()`. */
  readonly channel: Channel;
}

interface ByClient extends Pick<GrpcOptions, "maxMessageBytes" | "proto"> {
  /** A grpc-js client, which keeps its own settings and interceptors and stays open after `stop()`. */
  readonly client: SuppliedClient;
}

export type GrpcClientOptions = (ByUrl | ByApp | ByChannel | ByClient) & {
  /** The calls that are ready in one turn of the event loop share a gRPC stream. Default: false. */
  readonly batch?: boolean | undefined;
};

const knownOptions: KnownOptions<GrpcClientOptions> = {
  url: true,
  tls: true,
  app: true,
  discovery: true,
  channel: true,
  client: true,
  batch: "boolean",
  proto: true,
  maxMessageBytes: true,
  keepAliveMs: true,
};

const facets = Object.freeze({ publisher: false, subscribe: false, serve: false, client: true } as const);

export type GrpcClient = Transport<typeof semantics, typeof facets>;

/** A grpc-js server takes a timeout past 2^31 ms for one that has expired, and the wire rounds timeouts up. */
const maxTimeoutMs = 2 ** 31 - 60_000;

/** Calls a gRPC server. It connects on first use. */
export function grpcClient(options: GrpcClientOptions): GrpcClient {
  checkOptions("grpcClient()", options, knownOptions);
  const settings = settingsOf("grpcClient()", options ?? {});
  const invoker = invokerOf(options ?? {}, settings);
  if (options.batch === true && (options as Partial<ByClient>).client !== undefined) {
    throw new WirepactError(
      "invalid_config",
      "grpcClient cannot have both batch and client: its interceptors would run once for the calls of many callers. " +
        "Give it channel: client.getChannel() instead.",
    );
  }
  return {
    name: "grpcClient",
    semantics,
    facets,
    maxMessageBytes: settings.maxMessageBytes,
    formats: settings.definition,
    check: ({ called }) => settings.definition?.check("client", "grpcClient", called) ?? [],
    link: ({ logger }) => new ClientLink(invoker(logger), settings, options.batch === true),
  };
}

function invokerOf(
  options: Partial<ByUrl & ByApp & ByChannel & ByClient>,
  settings: Settings,
): (logger: Logger) => Invoker {
  const { url, tls, keepAliveMs, channel, client } = options;
  const { grpc } = settings;
  checkClientTls("grpcClient", tls);
  const sought = findOptionsOf("grpcClient", options, url, channel, client);
  if (sought !== undefined) {
    return (logger) => new AnyInstance(new Failover(sought, "grpc", tls !== undefined, logger), tls, settings);
  }
  if (channel === undefined && client === undefined) {
    const target = targetOf(grpc, url, tls);
    return () => new Dialer(target, settings);
  }
  if ([url, tls, keepAliveMs, channel, client].filter((option) => option !== undefined).length > 1) {
    const message = "grpcClient takes one of url, channel and client. Only a url goes with tls and keepAliveMs.";
    throw new WirepactError("invalid_config", message);
  }
  if (typeof channel?.createCall === "function") return () => channelInvoker(grpc, channel);
  if (typeof client?.makeUnaryRequest === "function") return () => clientInvoker(grpc, client);
  throw new WirepactError("invalid_config", "The channel or client of grpcClient must be one made with @grpc/grpc-js.");
}

class ClientLink implements Link {
  readonly #invoker: Invoker;
  readonly #settings: Settings;
  readonly #open = new InFlight<Answers, true>();
  readonly #batcher: Batcher | undefined;
  #isClosed = false;

  constructor(invoker: Invoker, settings: Settings, batches: boolean) {
    this.#invoker = invoker;
    this.#settings = settings;
    const open = (batch: Request): Answers =>
      this.stream({ ...batch, operation: { ...batch.operation, kind: "stream" } });
    const { maxMessageBytes } = settings;
    this.#batcher = batches
      ? new Batcher({ maxMessageBytes, call: (request) => this.#call(request), open })
      : undefined;
  }

  async open(): Promise<void> {}

  async listen(): Promise<void> {}

  async readiness(): Promise<Readiness> {
    return this.#isClosed ? { state: "not-ready", detail: "It is closed." } : this.#invoker.readiness();
  }

  async drain(): Promise<void> {}

  async close(): Promise<void> {
    this.#batcher?.flush();
    this.#isClosed = true;
    const error = new WirepactError("not_running", "The app stopped before the answer came. The request may have run.");
    for (const answers of this.#open.keys()) answers.abandon(error);
    await this.#invoker.close();
  }

  call(request: Request): Promise<Reply> {
    // A batch is a message of our own, which a typed method's server may not know.
    if (this.#settings.definition?.of(request.operation) !== undefined) return this.#call(request);
    return this.#batcher?.call(request) ?? this.#call(request);
  }

  async #call(request: Request): Promise<Reply> {
    const answers = this.stream(request);
    const items = await answers.read();
    // Only the status says that the call succeeded.
    if (items !== undefined && items.length <= 1 && (await answers.read()) === undefined) {
      return { error: undefined, body: items[0] ?? "" };
    }
    const error = new WirepactError("malformed", `"${request.operation.fullName}" did not get exactly one reply.`);
    answers.abandon(error);
    throw error;
  }

  stream(request: Request): Answers {
    const { operation, timeoutMs, body, cancellation } = request;
    const room = request.headers[batchHeader] === undefined ? 0 : answerSlackBytes;
    const typed = this.#settings.definition?.of(operation);
    const answers = new Answers(operation, typed !== undefined, this.#settings.maxMessageBytes + room, this.#open);
    const deadline = Date.now() + (timeoutMs === undefined ? Infinity : Math.min(timeoutMs, maxTimeoutMs));
    try {
      const path = typed?.path ?? operationPath(operation);
      const message = typed === undefined ? wrap([body]) : bufferOf(body);
      const outgoing = { operation, path, metadata: this.#metadataOf(request), deadline, message };
      answers.attach(this.#invoker.start(outgoing, answers));
    } catch (cause) {
      const message = `"${operation.fullName}" was not sent: ${messageOf(cause)}`;
      answers.abandon(new WirepactError("unavailable", message, { cause }));
    }
    cancellation.onCancel((reason) => answers.abandon(reason));
    return answers;
  }

  #metadataOf({ operation, headers, contentType }: Request): Metadata {
    const metadata = new this.#settings.grpc.Metadata();
    for (const name in headers) metadata.set(name, headers[name] as string);
    if (contentType !== json.contentType) metadata.set(metadataNames.contentType, contentType);
    metadata.set(metadataNames.caller, headers[batchHeader] === undefined ? operation.kind : "call");
    return metadata;
  }
}
