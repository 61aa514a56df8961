import type { Codec } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { knownListen, type ListenOptions } from "../../http/binding.ts";
import { handlerOf, type MountHandler } from "../../http/mounting/mounts.ts";
import { type UnreadOptions, unreadLimitsOf } from "../../http/unread.ts";
import { type AdvertiseOptions, checkAdvertiseOptions } from "../port/discovery.ts";
import type { Transport } from "../port/transport.ts";
import { messageBytesOf } from "./protocol.ts";
import { basePathOf } from "./routing/base-path.ts";
import { Cors, type CorsOptions } from "./routing/cors.ts";
import { Reception } from "./routing/reception.ts";
import { Router } from "./routing/router.ts";
import { type Owner, ServerLink } from "./serving/server-link.ts";
import { type RestSemantics, type StreamsOption, semanticsOf } from "./streams/option.ts";
import { defaultHeartbeatMs, heartbeatRange } from "./streams/wire.ts";

export interface RestServerOptions<Streams extends boolean = boolean>
  extends AdvertiseOptions,
    UnreadOptions,
    StreamsOption<Streams> {
  /** Where to listen. Leave it out to mount `handler` in a server of your own. */
  readonly listen?: ListenOptions | undefined;
  /** Lets pages on other origins call. Default: none may. */
  readonly cors?: CorsOptions | undefined;
  /** Comes before every path, such as "/api". */
  readonly basePath?: string | undefined;
  /** Default: 4 MiB. */
  readonly maxMessageBytes?: number | undefined;
  /** How often a quiet stream is sent a comment, from 100 ms to an hour. Default: 15 s. */
  readonly heartbeatMs?: number | undefined;
  /** Takes the place of the app's codecs. */
  readonly codec?: Codec | undefined;
}

const knownOptions: KnownOptions<RestServerOptions> = {
  listen: knownListen,
  cors: { origins: true, credentials: "boolean" },
  basePath: true,
  maxMessageBytes: true,
  maxUnreadBytes: true,
  unreadTimeoutMs: true,
  streams: "boolean",
  heartbeatMs: true,
  codec: true,
  discovery: true,
  advertise: true,
};

const facets = { publisher: false, subscribe: true, serve: true, client: false } as const;

export interface RestServer<Streams extends boolean = boolean>
  extends Transport<RestSemantics<Streams>, typeof facets> {
  /** Where it listens, with its base path. It throws until the app has started. */
  readonly url: string;
  /** Mounts in node:http, Express, Fastify or Hono. A server with no `listen` is not ready until this is taken. */
  readonly handler: MountHandler;
}

/** Serves operations at `POST /<service>/<operation>` and their `http:` routes, and events at `POST /<event>`. */
export function restServer<Streams extends boolean = false>(
  options: RestServerOptions<Streams> = {},
): RestServer<NoInfer<Streams>> {
  checkOptions<RestServerOptions>("restServer()", options, knownOptions);
  const { listen, codec, discovery, advertise } = options;
  checkAdvertiseOptions("restServer", options);
  if (discovery !== undefined && listen === undefined && !String(advertise).includes("://")) {
    const remedy = 'Give advertise the URL of the server that it is mounted in, such as "http://10.0.0.5:3000".';
    throw new WirepactError("invalid_config", `restServer has discovery but no listen. ${remedy}`);
  }
  if (listen !== undefined && (typeof listen !== "object" || listen === null)) {
    throw new WirepactError("invalid_config", "listen must be an object, such as { port: 8080 }.");
  }
  const semantics = semanticsOf(options);
  if (options.heartbeatMs !== undefined && !semantics.nativeStreaming) {
    throw new WirepactError("invalid_config", "heartbeatMs is for streams. Set streams: true, or leave it out.");
  }
  const basePath = basePathOf(options.basePath ?? "");
  const maxMessageBytes = messageBytesOf(options.maxMessageBytes);
  const cors = options.cors === undefined ? undefined : new Cors(options.cors);
  const reception = new Reception(basePath, cors, semantics.nativeStreaming);
  let handler: MountHandler | undefined;
  const owner: Owner = {
    listen,
    discovery,
    advertise,
    maxMessageBytes,
    unreadLimits: unreadLimitsOf(options, maxMessageBytes),
    heartbeatMs: wholeNumber("heartbeatMs", options.heartbeatMs ?? defaultHeartbeatMs, heartbeatRange),
    contentType: codec?.contentType,
    isMounted: () => handler !== undefined,
    accept: (mount) => reception.accept(mount),
  };
  const server: RestServer<Streams> = {
    name: "restServer",
    semantics,
    facets,
    maxMessageBytes,
    codec,
    hasRequestContexts: true,
    check: (plan) => new Router(plan).problems,
    link(plan): ServerLink {
      if (reception.link !== undefined && reception.link.phase !== "closed") {
        throw new WirepactError("invalid_config", `Another app runs this restServer. Give "${plan.app}" its own.`);
      }
      reception.link = new ServerLink(plan, owner);
      return reception.link;
    },
    get url(): string {
      const url = reception.link?.listener?.url;
      if (url !== undefined) return url + basePath;
      if (listen === undefined) throw new WirepactError("invalid_config", "restServer has no listen, and so no url.");
      throw new WirepactError("not_running", "restServer is not listening. Await the app's start() first.");
    },
    get handler(): MountHandler {
      handler ??= handlerOf(owner.accept);
      return handler;
    },
  };
  // Logging or spreading the value must neither throw nor count as mounting it.
  return Object.defineProperties(server, { url: { enumerable: false }, handler: { enumerable: false } });
}
