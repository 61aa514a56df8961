import type { SecureContextOptions } from "node:tls";
import type { Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { hasCode, messageOf, WirepactError } from "../../contract/errors.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import {
  defaultMaxConnections,
  HttpClient,
  type HttpClientOptions,
  type HttpOutcome,
  type HttpRequest,
} from "../../http/client.ts";
import { checkClientTls } from "../../http/tls.ts";
import { Batcher } from "../kit/batching/batcher.ts";
import { Failover } from "../kit/failover.ts";
import { type ItemSource, operationPath, type Reply, type Request } from "../port/calls.ts";
import { type FindOptions, findOptionsOf } from "../port/discovery.ts";
import type { Message } from "../port/message.ts";
import type { Link, PublishControl, Readiness, Transport } from "../port/transport.ts";
import { fromWireError } from "../port/wire-error.ts";
import { sendToAny } from "./any-instance.ts";
import {
  type Address,
  addressOf,
  answerBytesOf,
  eventPath,
  headersOf,
  idHeader,
  messageBytesOf,
  replyOf,
  streamHeadersOf,
} from "./protocol.ts";
import { basePathOf } from "./routing/base-path.ts";
import { PackReader, packsType, writeBatch } from "./serving/batch.ts";
import { type RestSemantics, type StreamsOption, semanticsOf } from "./streams/option.ts";
import { EventReader } from "./streams/source.ts";

interface ByUrl {
  /** The server's URL, with its base path if it has one. */
  readonly url: string | URL;
}

interface ByApp extends FindOptions {
  /** The servers' base path, if they have one. */
  readonly basePath?: string | undefined;
}

export type RestClientOptions<Streams extends boolean = boolean> = (ByUrl | ByApp) &
  ConnectionOptions &
  StreamsOption<Streams>;

interface ConnectionOptions {
  /** What to trust (`ca`) and to present (`key`, `cert`) over HTTPS. */
  readonly tls?: SecureContextOptions | undefined;
  /** Further requests wait for a connection, until their deadline. Streams do not count. Default: 256. */
  readonly maxConnections?: number | undefined;
  /** Default: 4 MiB. */
  readonly maxMessageBytes?: number | undefined;
  /** The calls that are ready in one turn of the event loop share a request. Default: false. */
  readonly batch?: boolean | undefined;
  /** Takes the place of the app's codec. */
  readonly codec?: Codec | undefined;
}

const knownOptions: KnownOptions<RestClientOptions> = {
  url: true,
  app: true,
  discovery: true,
  basePath: true,
  tls: true,
  maxConnections: true,
  maxMessageBytes: true,
  batch: "boolean",
  streams: "boolean",
  codec: true,
};

const facets = { publisher: true, subscribe: false, serve: false, client: true } as const;

/** A stream keeps its connection, so streams have their own, and no call waits behind them. */
const maxStreamConnections = 10_000;

export type RestClient<Streams extends boolean = boolean> = Transport<RestSemantics<Streams>, typeof facets>;

/** Calls the services of a `restServer`, and posts events to it. */
export function restClient<Streams extends boolean = false>(
  options: RestClientOptions<Streams>,
): RestClient<NoInfer<Streams>> {
  checkOptions<RestClientOptions>("restClient()", options, knownOptions);
  const given: Partial<ByUrl & ByApp> = options ?? {};
  const target = findOptionsOf("restClient", given, given.url);
  if (target === undefined && given.basePath !== undefined) {
    throw new WirepactError("invalid_config", "The basePath of restClient goes with app. Put it in the url instead.");
  }
  const address = target ? { origin: "", basePath: basePathOf(given.basePath ?? "") } : addressOf(given.url ?? "");
  const { tls, codec } = options;
  checkClientTls("restClient", tls);
  if (tls !== undefined && target === undefined && !address.origin.startsWith("https:")) {
    throw new WirepactError("invalid_config", "restClient has tls, but its url is plain http. Give an https URL.");
  }
  const maxMessageBytes = messageBytesOf(options.maxMessageBytes);
  const maxConnections = wholeNumber("maxConnections", options.maxConnections ?? defaultMaxConnections);
  return {
    name: "restClient",
    semantics: semanticsOf<Streams>(options),
    facets,
    maxMessageBytes,
    codec,
    link({ logger }): Link {
      const failover = target && new Failover(target, "rest", tls !== undefined, logger);
      return new ClientLink(
        address,
        failover,
        { maxMessageBytes, batch: options.batch === true },
        { tls, maxConnections },
      );
    },
  };
}

type Post = Omit<HttpRequest, "origin" | "path" | "method" | "maxResponseBytes">;

class ClientLink implements Link {
  /** With a failover, only its base path counts. */
  readonly #address: Address;
  readonly #failover: Failover | undefined;
  readonly #maxMessageBytes: number;
  readonly #http: HttpClient;
  readonly #streamHttp: HttpClient;
  readonly #batcher: Batcher | undefined;

  constructor(
    address: Address,
    failover: Failover | undefined,
    { maxMessageBytes, batch }: { maxMessageBytes: number; batch: boolean },
    options: HttpClientOptions,
  ) {
    this.#address = address;
    this.#failover = failover;
    this.#batcher = batch
      ? new Batcher({ maxMessageBytes, call: (request) => this.#call(request), open: (request) => this.#open(request) })
      : undefined;
    this.#maxMessageBytes = maxMessageBytes;
    this.#http = new HttpClient(options);
    this.#streamHttp = new HttpClient({ ...options, maxConnections: maxStreamConnections });
  }

  async open(): Promise<void> {
    await this.#http.open();
  }

  async listen(): Promise<void> {}

  async readiness(): Promise<Readiness> {
    return { state: "unknown", detail: "A REST client does not probe its server." };
  }

  async drain(): Promise<void> {}

  async close(): Promise<void> {
    this.#batcher?.flush();
    await Promise.all([this.#failover?.close(), this.#http.close(), this.#streamHttp.close()]);
  }

  call(request: Request): Promise<Reply> {
    return this.#batcher?.call(request) ?? this.#call(request);
  }

  stream(request: Request): ItemSource {
    const { operation, body } = request;
    const events = new EventReader(request, this.#maxMessageBytes);
    const post = { headers: streamHeadersOf(request), body, cancel: events.cancellation, streamed: events };
    return events.endWith(this.#post(operationPath(operation), post, events.contentType, this.#streamHttp));
  }

  #call(request: Request, streamed?: HttpRequest["streamed"]): Promise<Reply> {
    const { operation, timeoutMs, body, cancellation: cancel } = request;
    const post = { headers: headersOf(request, timeoutMs), body, cancel, streamed };
    return this.#post(operationPath(operation), post, streamed?.contentType ?? request.contentType);
  }

  #open(batch: Request): PackReader {
    const packs = new PackReader(answerBytesOf(this.#maxMessageBytes));
    const headers = { ...batch.headers, accept: batch.contentType };
    const wrapped = { ...batch, headers, contentType: json.contentType, body: writeBatch(batch.body) };
    this.#call(wrapped, { contentType: packsType, take: (chunk) => void packs.take(chunk) }).then(
      ({ error }) => packs.end(error && fromWireError(error)),
      (error: unknown) => packs.end(error),
    );
    return packs;
  }

  /** One at a time, so that a failure leaves the later messages unsent. */
  async publish(messages: readonly Message[], { signal, timeoutMs }: PublishControl): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    for (const message of messages) {
      const leftMs = Math.max(1, Math.ceil(deadline - performance.now()));
      const { channel, id, body, contentType } = message;
      const headers = { ...headersOf(message, leftMs), [idHeader]: id };
      const post = { headers, body, timeoutMs: leftMs, cancel: signal };
      const { error } = await this.#post(eventPath(channel), post, contentType).catch((failure: unknown) => {
        if (!signal?.aborted) throw failure;
        throw new WirepactError("cancelled", `The publish of "${channel}" was cancelled by its signal.`, {
          cause: signal.reason,
        });
      });
      if (error !== undefined) throw fromWireError(error);
    }
  }

  #post(path: string, post: Post, sentType: string, http: HttpClient = this.#http): Promise<Reply> {
    const { origin, basePath } = this.#address;
    const maxResponseBytes = answerBytesOf(this.#maxMessageBytes);
    const request = { origin, path: basePath + path, method: "POST", maxResponseBytes, ...post };
    const failover = this.#failover;
    return failover === undefined
      ? http.send(request).then((outcome) => this.#read(request.origin, outcome, sentType))
      : sendToAny(http, failover, request).then(({ origin, outcome }) => this.#read(origin, outcome, sentType));
  }

  #read(origin: string, outcome: HttpOutcome, sentType: string): Reply {
    if (outcome.kind === "response") {
      const contentType = outcome.headers["content-type"];
      return replyOf(outcome.status, contentType && String(contentType), outcome.body, sentType);
    }
    const { kind, error: cause } = outcome;
    if (hasCode(cause, "too_large")) {
      throw new WirepactError("too_large", `${cause.message} Raise the maxMessageBytes of restClient.`);
    }
    if (hasCode(cause, "timeout") || hasCode(cause, "cancelled")) throw cause;
    const message =
      kind === "unsent"
        ? `${origin} cannot be reached (${messageOf(cause)}). Nothing was sent.`
        : `${origin} did not answer (${messageOf(cause)}). The request may have run.`;
    throw new WirepactError("unavailable", message, { cause });
  }
}
