import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import type { TlsOptions } from "node:tls";
import { messageOf, quote, WirepactError } from "../contract/errors.ts";
import { wholeNumber } from "../contract/numbers.ts";
import type { KnownOptions } from "../contract/options.ts";
import { isWildcard, urlHost } from "./addresses.ts";

export interface ListenOptions {
  /** Default: 127.0.0.1. */
  readonly host?: string | undefined;
  /** Default: a free port. */
  readonly port?: number | undefined;
  /** Serves HTTPS. It takes `key` and `cert`, and Node's other TLS options. */
  readonly tls?: TlsOptions | undefined;
  /** Connections past this number are closed at once. Default: 10,000. */
  readonly maxConnections?: number | undefined;
  /** What requests that have not arrived whole may hold together. Default: 256 MiB, or four of the largest. */
  readonly maxArrivingBytes?: number | undefined;
}

export const knownListen: KnownOptions<ListenOptions> = {
  host: true,
  port: true,
  tls: true,
  maxConnections: true,
  maxArrivingBytes: true,
};

export interface Binding<S extends Server> {
  readonly server: S;
  /** Where this machine reaches it: on loopback, if it is bound to every interface. */
  readonly url: string;
  readonly port: number;
  /** The connections that are open. */
  readonly sockets: ReadonlySet<Socket>;
}

/** Checks the options, and binds the server that `create` makes. `subject` names it in errors, such as "The mesh". */
export async function bind<S extends Server>(
  subject: string,
  options: ListenOptions,
  create: (tls: TlsOptions | undefined) => S,
): Promise<Binding<S>> {
  const { host = "127.0.0.1", tls } = options;
  // Node takes a blank host to mean every interface.
  if (typeof host !== "string" || host.trim() === "") {
    throw new WirepactError("invalid_config", `listen.host must be an address or a name, but it is ${quote(host)}.`);
  }
  const wantedPort = wholeNumber("listen.port", options.port ?? 0, { min: 0, max: 65_535 });
  const server = tls === undefined ? create(undefined) : secureServer(subject, tls, create);
  server.maxConnections = wholeNumber("listen.maxConnections", options.maxConnections ?? 10_000);
  const sockets = socketsOf(server);
  try {
    // The workers of a cluster would all be given one "free" port, and each other's requests. A fixed one is shared.
    await once(server.listen({ port: wantedPort, host, exclusive: wantedPort === 0 }), "listening");
  } catch (cause) {
    throw cannotBind(`${subject} cannot listen on ${urlHost(host)}:${wantedPort}`, cause);
  }
  // A failed accept, as when file descriptors run out, costs one connection and must not end the process.
  server.on("error", () => {});
  const { address, port } = server.address() as AddressInfo;
  const url = `${tls === undefined ? "http" : "https"}://${isWildcard(address) ? "127.0.0.1" : urlHost(host)}:${port}`;
  return { server, url, port, sockets };
}

function secureServer<S>(subject: string, tls: TlsOptions, create: (tls: TlsOptions) => S): S {
  const remedy = "Give it a key and its cert, as PEM text and not as paths.";
  if (!((tls.key && tls.cert) || tls.pfx || tls.SNICallback)) {
    throw new WirepactError("invalid_config", `${subject} has no certificate in listen.tls. ${remedy}`);
  }
  try {
    return create({ handshakeTimeout: 10_000, ...tls });
  } catch (cause) {
    const message = `${subject} cannot use listen.tls (${messageOf(cause)}). ${remedy}`;
    throw new WirepactError("invalid_config", message, { cause });
  }
}

function socketsOf(server: Server): ReadonlySet<Socket> {
  const sockets = new Set<Socket>();
  const track = (socket: Socket): void => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
  };
  server.on("connection", track).on("secureConnection", track);
  return sockets;
}

function cannotBind(what: string, cause: unknown): WirepactError {
  const why =
    (cause as NodeJS.ErrnoException).code === "EADDRINUSE"
      ? "the port is taken. Stop the program that has it, or give another listen.port."
      : `${messageOf(cause)}. Check listen.host and listen.port.`;
  return new WirepactError("unavailable", `${what}: ${why}`, { cause });
}
