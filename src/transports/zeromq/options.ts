import { quote, WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { limits } from "../port/message.ts";
import { largestMessageBytes } from "./protocol.ts";

interface SharedOptions {
  /** Default: 4 MiB. The hub's limit binds its clients too. */
  readonly maxMessageBytes?: number;
  /** How long a connection may be silent before it counts as dead. Default: 10 s. */
  readonly heartbeatTimeoutMs?: number;
}

export interface ZeromqServerOptions extends SharedOptions {
  readonly role: "server";
  /** Where to bind: `tcp://host:port` or `ipc://path`. Default: a free port on 127.0.0.1. */
  readonly endpoint?: string | undefined;
  /** How long a new hub holds events, so that subscribers can come back first. Default: 500, or 0 on a free port. */
  readonly settleMs?: number;
  /** Encrypts every connection. The key is in Z85, as `curveKeyPair()` of the zeromq package makes it. */
  readonly curve?: { readonly secretKey: string };
}

const knownOfServer: KnownOptions<ZeromqServerOptions> = {
  role: true,
  endpoint: true,
  settleMs: true,
  curve: { secretKey: true },
  maxMessageBytes: true,
  heartbeatTimeoutMs: true,
};

export interface ZeromqClientOptions extends SharedOptions {
  readonly role: "client";
  /** The hub's. */
  readonly endpoint: string;
  /** How long `start()` waits for the hub before it goes on without it. Default: 3 s. */
  readonly connectTimeoutMs?: number;
  /** The public key of a hub that has `curve`. */
  readonly curve?: { readonly serverKey: string };
}

const knownOfClient: KnownOptions<ZeromqClientOptions> = {
  role: true,
  endpoint: true,
  connectTimeoutMs: true,
  curve: { serverKey: true },
  maxMessageBytes: true,
  heartbeatTimeoutMs: true,
};

export interface Settings {
  readonly endpoint: string;
  readonly maxMessageBytes: number;
  readonly heartbeatTimeoutMs: number;
  readonly settleMs: number;
  readonly connectTimeoutMs: number;
  readonly curveKey: string | undefined;
}

export function settingsOf(options: ZeromqServerOptions | ZeromqClientOptions): Settings {
  const role: unknown = options?.role;
  if (role !== "server" && role !== "client")
    throw new WirepactError("invalid_config", `zeromq needs a role, "server" or "client", but it is ${quote(role)}.`);
  const server = options.role === "server" ? options : undefined;
  const client = options.role === "client" ? options : undefined;
  checkOptions('zeromq({ role: "server" })', server, knownOfServer);
  checkOptions('zeromq({ role: "client" })', client, knownOfClient);
  const endpoint = endpointOf(server ? (server.endpoint ?? "tcp://127.0.0.1:*") : options.endpoint, role);
  const { maxMessageBytes = limits.messageBytes, heartbeatTimeoutMs = 10_000 } = options;
  return {
    endpoint,
    maxMessageBytes: wholeNumber("maxMessageBytes", maxMessageBytes, { max: largestMessageBytes }),
    heartbeatTimeoutMs: wholeNumber("heartbeatTimeoutMs", heartbeatTimeoutMs, { min: 100, max: maxTimerMs }),
    settleMs: wholeNumber("settleMs", server?.settleMs ?? (endpoint.endsWith("*") ? 0 : 500), { min: 0, max: 60_000 }),
    connectTimeoutMs: wholeNumber("connectTimeoutMs", client?.connectTimeoutMs ?? 3000, { min: 0, max: maxTimerMs }),
    curveKey:
      options.curve &&
      (server ? keyOf("secretKey", server.curve?.secretKey) : keyOf("serverKey", client?.curve?.serverKey)),
  };
}

function endpointOf(given: unknown, role: "server" | "client"): string {
  const text = typeof given === "string" ? given.trim() : "";
  if (/^ipc:\/\/./i.test(text)) return `ipc${text.slice(3)}`;
  const [, host, port] = /^tcp:\/\/([\w.*-]+|\[[\da-f:.]+\]):(\d{1,5}|\*)\/?$/i.exec(text) ?? [];
  const isFree = port === "*" || Number(port) === 0;
  if (host === undefined || Number(port) > 65_535 || (role === "client" && (isFree || host === "*"))) {
    const remedy = 'Give one such as "tcp://127.0.0.1:5555" or "ipc:///run/hub.sock".';
    throw new WirepactError("invalid_config", `The ZeroMQ ${role}'s endpoint is missing or not usable. ${remedy}`);
  }
  // ZeroMQ resolves no names when it binds.
  return `tcp://${host.toLowerCase() === "localhost" ? "127.0.0.1" : host}:${isFree ? "*" : port}`;
}

function keyOf(option: string, key: unknown): string {
  if (typeof key === "string" && /^[\w.:+=^!/*?&<>()[\]{}@%$#-]{40}$/.test(key)) return key;
  const remedy = "Make a pair with curveKeyPair() from the zeromq package.";
  throw new WirepactError("invalid_config", `curve.${option} must be 40 characters of Z85. ${remedy}`);
}
