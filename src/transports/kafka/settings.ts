import { type ConnectionOptions, createSecureContext } from "node:tls";
import { messageOf, quote, WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import type { KnownOptions } from "../../contract/options.ts";
import { driver } from "./driver.ts";
import { KafkaError } from "./errors.ts";

/** A function is asked again for each connection, so a secret can rotate. */
type Secret = string | (() => string | PromiseLike<string>);

export type KafkaSasl =
  | {
      readonly mechanism: "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512";
      readonly username: Secret;
      readonly password: Secret;
    }
  | { readonly mechanism: "OAUTHBEARER"; readonly token: Secret };

const compressions = ["none", "gzip", "snappy", "lz4", "zstd"] as const;

export interface KafkaOptions {
  /** Brokers to ask for the rest of the cluster, each as "host:port". A string may list several, with commas. */
  readonly brokers: string | readonly string[];
  /** True trusts the system's authorities. An object is passed to `tls.connect`. */
  readonly tls?: boolean | ConnectionOptions | undefined;
  readonly sasl?: KafkaSasl | undefined;
  /** Goes before the name of every topic and consumer group. Default: none. */
  readonly prefix?: string | undefined;
  /** False makes a missing topic an error. An app's own reply topic is always created. Default: true. */
  readonly createTopics?: boolean | undefined;
  /** For the event and request topics that it creates. Default: 6. */
  readonly partitions?: number | undefined;
  /** For the topics that it creates. Default: 3, or as many as the cluster has brokers. */
  readonly replicationFactor?: number | undefined;
  /** How it compresses the batches that it publishes. zstd needs Node 22.15 or later. Default: none. */
  readonly compression?: (typeof compressions)[number] | undefined;
  /** Default: five minutes. */
  readonly replyRetentionMs?: number | undefined;
  /** How long a silent member of a group keeps its partitions. Default: 6 s. */
  readonly sessionTimeoutMs?: number | undefined;
  /** How long each stage of `start()` may take: to connect, to make topics, and to subscribe. Default: 60 s. */
  readonly startTimeoutMs?: number | undefined;
  /** The largest body. Default: 1,000,000, which a broker accepts by default. */
  readonly maxMessageBytes?: number | undefined;
}

export const knownOptions: KnownOptions<KafkaOptions> = {
  brokers: true,
  tls: true,
  sasl: { mechanism: true, username: true, password: true, token: true },
  prefix: true,
  createTopics: "boolean",
  partitions: true,
  replicationFactor: true,
  compression: true,
  replyRetentionMs: true,
  sessionTimeoutMs: true,
  startTimeoutMs: true,
  maxMessageBytes: true,
};

export interface Address {
  readonly host: string;
  readonly port: number;
}

type Defaulted = { readonly [Name in keyof KafkaOptions]-?: NonNullable<KafkaOptions[Name]> };

export interface Settings extends Omit<Defaulted, "brokers" | "tls" | "sasl" | "replicationFactor"> {
  readonly brokers: readonly Address[];
  readonly tls: ConnectionOptions | undefined;
  readonly sasl: KafkaSasl | undefined;
  readonly replicationFactor: number | undefined;
}

export const defaultMessageBytes = 1_000_000;

export function settingsOf(options: KafkaOptions): Settings {
  const brokers = addressesOf(options?.brokers);
  const { tls = false, prefix = "", createTopics = true, replicationFactor: copies, compression = "none" } = options;
  if (typeof prefix !== "string" || !/^[\w.-]*$/.test(prefix))
    refuse(`prefix may hold only letters, digits, ".", "_" and "-", but it is ${quote(prefix)}.`);
  if (!compressions.includes(compression))
    refuse(`compression must be one of ${compressions.join(", ")}, not ${quote(compression)}.`);
  if (compression === "zstd" && !driver().compressionsAlgorithms.zstd.available)
    refuse(`compression ${quote(compression)} needs Node 22.15 or later. Use "lz4", or a newer Node.`);
  return {
    brokers,
    tls: tls === false ? undefined : tlsOf(tls === true ? {} : tls),
    sasl: options.sasl === undefined ? undefined : saslOf(options.sasl),
    prefix,
    createTopics,
    partitions: wholeNumber("partitions", options.partitions ?? 6, { max: 10_000 }),
    replicationFactor: copies === undefined ? undefined : wholeNumber("replicationFactor", copies, { max: 32_767 }),
    compression,
    replyRetentionMs: wholeNumber("replyRetentionMs", options.replyRetentionMs ?? 300_000, { min: 1000 }),
    sessionTimeoutMs: wholeNumber("sessionTimeoutMs", options.sessionTimeoutMs ?? 6000, { min: 1000, max: 3_600_000 }),
    // A broker that passes a new topic on to a hung controller waits 30 s before it tries the next.
    startTimeoutMs: wholeNumber("startTimeoutMs", options.startTimeoutMs ?? 60_000, { max: maxTimerMs }),
    maxMessageBytes: wholeNumber("maxMessageBytes", options.maxMessageBytes ?? defaultMessageBytes, { max: 2 ** 26 }),
  };
}

export function labelOf({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

function addressesOf(brokers: unknown): Address[] {
  const entries = [brokers ?? []].flat().flatMap((entry) => String(entry).split(","));
  const listed = entries.map((entry) => entry.trim()).filter((entry) => entry !== "");
  if (listed.length === 0) refuse('brokers must name at least one broker, such as ["localhost:9092"].');
  return listed.map((entry, index) => {
    const [, bracketed, plain, port = "9092"] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(entry) ?? [];
    const host = bracketed ?? plain;
    // The entry is not shown, since it may be a URL with a password.
    if (host === undefined || Number(port) < 1 || Number(port) > 65_535)
      refuse(`entry ${index + 1} of brokers is not "host:port". Give no scheme or account there: use tls and sasl.`);
    return { host, port: Number(port) };
  });
}

function tlsOf(tls: ConnectionOptions): ConnectionOptions {
  if (typeof tls !== "object" || tls === null) refuse("tls must be true, false, or options for tls.connect.");
  try {
    // The driver would throw this from a callback, where nothing can catch it.
    createSecureContext(tls);
  } catch (error) {
    refuse(`tls cannot be used: ${messageOf(error)}`);
  }
  return tls;
}

function saslOf(sasl: KafkaSasl): KafkaSasl {
  const mechanism = String(sasl?.mechanism).toUpperCase();
  if (!["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"].includes(mechanism))
    refuse(`sasl.mechanism must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER, not ${quote(sasl?.mechanism)}.`);
  const secrets: Record<string, Secret> = {};
  for (const field of mechanism === "OAUTHBEARER" ? ["token"] : ["username", "password"]) {
    const secret: unknown = Reflect.get(sasl, field);
    if (typeof secret !== "function" && (typeof secret !== "string" || secret === ""))
      refuse(`sasl.${field} must be text, or a function that gives it.`);
    if (typeof secret === "function") secrets[field] = () => ask(field, secret as () => string);
  }
  return { ...sasl, ...secrets, mechanism } as KafkaSasl;
}

/** Its failure is an outage of whatever keeps the secret, and not the broker's verdict on the account. */
async function ask(field: string, secret: () => string | PromiseLike<string>): Promise<string> {
  try {
    return await secret();
  } catch (error) {
    throw new KafkaError("unavailable", `The function that gives Kafka's sasl.${field} failed: ${messageOf(error)}`);
  }
}

function refuse(problem: string): never {
  throw new WirepactError("invalid_config", `kafka(): ${problem}`);
}
