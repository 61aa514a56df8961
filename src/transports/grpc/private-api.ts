import type { ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { ChannelCredentials, ServerInterceptingCallInterface } from "@grpc/grpc-js";

/*
 * The only private members of grpc-js that are used. Nothing public does any of these jobs.
 * test/grpc/private-api.test.ts fails when one changes.
 */

/**
 * grpc-js gathers a request out of sight, and a status does not free what has come. Without the stream, callers that
 * never finish their requests could fill the server's memory.
 */
export function streamOf(call: ServerInterceptingCallInterface): ServerHttp2Stream {
  return (call as unknown as { stream: ServerHttp2Stream }).stream;
}

/**
 * Credentials that show each socket to `see` before its handshake. A closed channel leaves a socket open for as long
 * as its peer is silent, so without them each attempt to connect would leak one, and keep the process alive.
 */
export function showingSockets(credentials: ChannelCredentials, see: (socket: Socket) => void): ChannelCredentials {
  const showing: ChannelCredentials = Object.create(credentials);
  showing._createSecureConnector = (...args): ReturnType<ChannelCredentials["_createSecureConnector"]> => {
    const connector = credentials._createSecureConnector(...args);
    const connect = async (socket: Socket): ReturnType<typeof connector.connect> => {
      see(socket);
      return connector.connect(socket);
    };
    return Object.assign(Object.create(connector), { connect });
  };
  return showing;
}
