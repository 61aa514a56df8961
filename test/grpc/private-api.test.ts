import { once } from "node:events";
import { createServer } from "node:net";
import { Client, credentials, Server, ServerCredentials, ServerInterceptingCall } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { asIs, grpcJsClient, rawCall } from "./pair.ts";

/* What src/transports/grpc/private-api.ts takes for granted of grpc-js. */

test("a server's call keeps its HTTP/2 stream in `stream`, which shows the request as it arrives", async () => {
  const pieces = [];
  const watch = (_, call) => {
    call.stream.on("data", (piece) => pieces.push(piece));
    return new ServerInterceptingCall(call);
  };
  const server = new Server({ interceptors: [watch] });
  onTestFinished(() => server.forceShutdown());
  server.register("/test/echo", ({ request }, answer) => answer(null, request), asIs, asIs, "unary");
  const port = await new Promise((resolve) =>
    server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  await rawCall(grpcJsClient(`127.0.0.1:${port}`), "/test/echo", Buffer.from("hello"));
  expect(Buffer.concat(pieces).toString()).toBe("\0\0\0\0\x05hello");
});

test("a channel gives each socket to the `connect` of its credentials' `_createSecureConnector`", async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { port } = server.address();
  const ports = [];
  const insecure = credentials.createInsecure();
  const connector = insecure._createSecureConnector();
  const connect = (socket) => {
    ports.push(socket.remotePort);
    return connector.connect(socket);
  };
  insecure._createSecureConnector = () => ({ ...connector, connect });
  const client = new Client(`127.0.0.1:${port}`, insecure, { "grpc.enable_http_proxy": 0 });
  onTestFinished(() => client.close());
  await rawCall(client, "/test/echo", Buffer.alloc(0));
  expect(ports).toContain(port);
});
