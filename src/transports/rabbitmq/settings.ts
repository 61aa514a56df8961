import type { SecureContextOptions } from "node:tls";
import { quote, WirepactError } from "../../contract/errors.ts";
import { checkName } from "../../contract/names.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import type { KnownOptions } from "../../contract/options.ts";
import { checkClientTls } from "../../http/tls.ts";
import { limits } from "../port/message.ts";

export interface RabbitmqOptions {
  /** Such as `amqp://user:password@host:5672/vhost`, or `amqps://` for TLS. For a cluster, a list of its nodes. */
  readonly url: string | readonly string[];
  /** For an `amqps` URL: a private CA, or a client certificate. */
  readonly tls?: SecureContextOptions | undefined;
  /** The exchange, and the prefix of every durable queue. Default: "wirepact". */
  readonly exchange?: string | undefined;
  /** The type of new durable queues. A cluster replicates only quorum queues. Default: "quorum". */
  readonly queueType?: "classic" | "quorum" | undefined;
  /** How many unacknowledged messages a consumer may hold. Default: 256, or its concurrency if that is more. */
  readonly prefetch?: number | undefined;
  /** Default: 4 MiB. Keep it within the broker's `max_message_size`. */
  readonly maxMessageBytes?: number | undefined;
  /** Packs the requests, and the replies, that are ready in one turn of the event loop. Never events. Default: false. */
  readonly batch?: boolean | undefined;
  /** Bounds each attempt to connect to a node. Default: 10 s. */
  readonly connectTimeoutMs?: number | undefined;
  /** Default: 2 s. */
  readonly readinessTimeoutMs?: number | undefined;
  /** What the broker's `consumer_timeout` is set to. Default: 30 minutes, as is the broker's. */
  readonly consumerTimeoutMs?: number | undefined;
}

export const knownOptions: KnownOptions<RabbitmqOptions> = {
  url: true,
  tls: true,
  exchange: true,
  queueType: true,
  prefetch: true,
  maxMessageBytes: true,
  batch: "boolean",
  connectTimeoutMs: true,
  readinessTimeoutMs: true,
  consumerTimeoutMs: true,
};

export interface Address {
  /** It has no credentials. */
  readonly url: URL;
  readonly login: readonly [user: string, password: string] | undefined;
}

type Defaulted = Exclude<keyof RabbitmqOptions, "url" | "tls" | "prefetch" | "batch">;
type Defaults = { readonly [Name in Defaulted]: NonNullable<RabbitmqOptions[Name]> };

export interface Settings extends Defaults, Pick<RabbitmqOptions, "tls" | "prefetch"> {
  readonly addresses: readonly Address[];
  /** The room for a message's properties. */
  readonly frameBytes: number;
  /** How errors and logs name the broker. */
  readonly subject: string;
  /** A message that has been held for this long goes back to its queue instead of starting an attempt. */
  readonly holdMs: number;
}

export const defaultPrefetch = 256;
/** The driver gives up on a silent node within three, which leaves a publish time for another node in its 30 s. */
const heartbeatSeconds = 8;
/** The most that the driver encodes. */
const maxFrameBytes = 64 * 1024;

export function settingsOf(options: RabbitmqOptions): Settings {
  const addresses = [options?.url].flat().map(addressOf);
  if (addresses.length === 0) refuse("has an empty list as its url. Give at least one node.");
  const { tls, prefetch, queueType = "quorum", exchange = "wirepact" } = options;
  checkClientTls("rabbitmq", tls);
  if (tls !== undefined && addresses.some(({ url }) => url.protocol !== "amqps:"))
    refuse("has tls, but its url is plain amqp. Give an amqps URL.");
  if (queueType !== "classic" && queueType !== "quorum")
    refuse(`has the queueType ${quote(queueType)}. Give "classic" or "quorum".`);
  const duration = (name: keyof RabbitmqOptions, fallback: number): number =>
    wholeNumber(name, options[name] ?? fallback, { max: maxTimerMs });
  const consumerTimeoutMs = duration("consumerTimeoutMs", 30 * 60_000);
  const frameSizes = addresses.map(({ url }) => Number(url.searchParams.get("frameMax")) || maxFrameBytes);
  return {
    addresses,
    frameBytes: Math.min(maxFrameBytes, ...frameSizes),
    subject: `RabbitMQ at ${addresses.map(({ url }) => url.host).join(", ")}`,
    tls,
    exchange: checkName("exchange", exchange),
    queueType,
    prefetch: prefetch === undefined ? undefined : wholeNumber("prefetch", prefetch, { max: 65_535 }),
    maxMessageBytes: wholeNumber("maxMessageBytes", options.maxMessageBytes ?? limits.messageBytes),
    connectTimeoutMs: duration("connectTimeoutMs", 10_000),
    readinessTimeoutMs: duration("readinessTimeoutMs", 2000),
    consumerTimeoutMs,
    holdMs: Math.ceil(consumerTimeoutMs / 4),
  };
}

/** The error quotes none of the text, which may hold a password. */
function addressOf(text: string): Address {
  try {
    const url = new URL(text);
    const login = [decodeURIComponent(url.username), decodeURIComponent(url.password)] as const;
    if (/^amqps?:$/.test(url.protocol) && url.hostname !== "" && !/[@]/.test(url.pathname + url.search + url.hash)) {
      url.username = url.password = "";
      if (!url.searchParams.has("heartbeat")) url.searchParams.set("heartbeat", String(heartbeatSeconds));
      return { url, login: login.some(Boolean) ? login : undefined };
    }
  } catch {
    // It is refused below, without the cause, which repeats the text.
  }
  return refuse('needs a url such as "amqp://user:password@host:5672/vhost", with each part percent-encoded.');
}

function refuse(fault: string): never {
  throw new WirepactError("invalid_config", `rabbitmq ${fault}`);
}
