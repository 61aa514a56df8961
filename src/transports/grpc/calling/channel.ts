import type { Socket } from "node:net";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import type { Channel, ChannelCredentials } from "@grpc/grpc-js";
import { WirepactError } from "../../../contract/errors.ts";
import { bareOrigin } from "../../../http/addresses.ts";
import { showingSockets } from "../private-api.ts";
import type { Driver, Settings } from "../settings.ts";

export interface Target {
  readonly address: string;
  readonly credentials: ChannelCredentials;
}

export interface OwnChannel {
  readonly channel: Channel;
  close(): void;
}

const channelOptions = {
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.keepalive_permit_without_calls": 1,
  // A shared pool would hand a new channel the old one's backoff, and keep its connection after close.
  "grpc.use_local_subchannel_pool": 1,
};

export function targetOf(grpc: Driver, url: unknown, tls: SecureContextOptions | undefined): Target {
  const text = typeof url === "string" ? url.trim().replace(/^grpc(s?):\/\//i, "http$1://") : "";
  const origin = bareOrigin(/^[^/]+:\d+$/.test(text) ? `${tls === undefined ? "http" : "https"}://${text}` : text);
  if (origin === undefined) {
    const message = 'The url of grpcClient must be a scheme, a host and a port, such as "http://127.0.0.1:9090".';
    throw new WirepactError("invalid_config", message);
  }
  const { protocol, hostname, port } = new URL(origin);
  const isSecure = protocol === "https:";
  const address = `dns:${hostname}:${port || (isSecure ? 443 : 80)}`;
  if (isSecure) return { address, credentials: grpc.credentials.createFromSecureContext(createSecureContext(tls)) };
  if (tls === undefined) return { address, credentials: grpc.credentials.createInsecure() };
  throw new WirepactError("invalid_config", `grpcClient has tls, but ${origin} is not encrypted. Use https://.`);
}

export function openChannel({ address, credentials }: Target, { grpc, driverOptions }: Settings): OwnChannel {
  const sockets = new Set<Socket>();
  let isClosed = false;
  const noting = showingSockets(credentials, (socket) => {
    if (isClosed) throw new Error("The channel is closed.");
    sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  const channel = new grpc.Channel(address, noting, { ...driverOptions, ...channelOptions });
  return {
    channel,
    close(): void {
      isClosed = true;
      channel.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
