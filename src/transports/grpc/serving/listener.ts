import { createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import type { Server } from "@grpc/grpc-js";
import { finishesBefore } from "../../../flow/waiting.ts";
import { bind, type ListenOptions } from "../../../http/binding.ts";
import type { Settings } from "../settings.ts";
import { asIs } from "../wire.ts";
import { type Conversation, type Desk, Exchange, type Method } from "./exchange.ts";

export interface GrpcListener {
  readonly url: string;
  /** Lets the connections write what they hold, and at the deadline cuts off those that are left. */
  close(deadline: AbortSignal): Promise<void>;
}

const maxCallsPerConnection = 32_768;

/** Binds the socket itself and hands each connection to grpc-js, so that `listen` means what it does for REST. */
export async function listen(
  options: ListenOptions,
  settings: Settings & Desk,
  methods: ReadonlyMap<string, Method | Conversation>,
): Promise<GrpcListener> {
  const server = serverOf(settings, methods);
  const { injectConnection } = server.createConnectionInjector(settings.grpc.ServerCredentials.createInsecure());
  // On newer Nodes, tryShutdown calls back before a session has written its last answer, so the sockets are awaited too.
  const sessions = new Set<Promise<unknown>>();
  const accept = (socket: Socket): void => {
    const ended: Promise<unknown> = new Promise((resolve) => socket.once("close", resolve)).then(() =>
      sessions.delete(ended),
    );
    sessions.add(ended);
    settings.readers.know(socket);
    injectConnection(socket);
  };
  const {
    server: acceptor,
    url,
    sockets,
  } = await bind("grpcServer", options, (tls) =>
    tls === undefined ? createServer(accept) : createTlsServer({ ...tls, ALPNProtocols: ["h2"] }, accept),
  );
  return {
    url,
    async close(deadline: AbortSignal): Promise<void> {
      const closed = new Promise((resolve) => acceptor.close(resolve));
      const shutDown = new Promise((resolve) => server.tryShutdown(resolve));
      await finishesBefore(Promise.all([shutDown, ...sessions]), deadline);
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

/**
 * An interceptor answers every call and passes none on. Unlike a handler, it sees a request that is still arriving,
 * and needs no Node stream for each call.
 */
function serverOf(settings: Settings & Desk, methods: ReadonlyMap<string, Method | Conversation>): Server {
  const { grpc, driverOptions } = settings;
  const server = new grpc.Server({
    ...driverOptions,
    "grpc.max_concurrent_streams": maxCallsPerConnection,
    interceptors: [
      ({ path }, call) =>
        new grpc.ServerInterceptingCall(call, {
          start: () => new Exchange(call, settings).receive(methods.get(path) as Method | Conversation),
        }),
    ],
  });
  for (const path of methods.keys()) server.register(path, () => {}, asIs, asIs, "serverStream");
  return server;
}
