import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { Server as NetServer, type Socket } from "node:net";
import { clearInterval, setInterval } from "../flow/real-time.ts";
import { finishesBefore } from "../flow/waiting.ts";
import { type Binding, bind, type ListenOptions } from "./binding.ts";
import { drainerOnBun } from "./bun-drain.ts";

export interface Listener extends Pick<Binding<Server>, "url" | "port"> {
  /** Takes no more connections and lets requests finish. At the deadline it cuts off those that are left. */
  drain(deadline: AbortSignal): Promise<void>;
}

const timeouts = {
  headersTimeout: 10_000,
  requestTimeout: 60_000,
  // Longer than the 60 s for which common load balancers reuse an idle connection.
  keepAliveTimeout: 65_000,
  connectionsCheckingInterval: 2000,
};

/**
 * Binds an HTTP/1.1 server. `subject` names it in errors, such as "The mesh". `answerUnparsable` gives the raw answer
 * to bytes that are not a request.
 */
export async function listen(
  subject: string,
  options: ListenOptions,
  handler: RequestListener,
  answerUnparsable?: (error: Error) => string,
): Promise<Listener> {
  const { server, url, port, sockets } = await bind(subject, options, (tls): Server => {
    const made =
      tls === undefined ? createServer(timeouts, handler) : createTlsServer({ ...timeouts, ...tls }, handler);
    if (answerUnparsable === undefined) return made;
    return made.on("clientError", (error, socket) => {
      // With bytes still queued, another answer is under way, and this one would land inside it.
      if (socket.writable && socket.writableLength === 0) socket.write(answerUnparsable(error));
      socket.destroy();
    });
  });
  let drained: Promise<void> | undefined;
  const drainer =
    process.versions.bun === undefined
      ? (deadline: AbortSignal): Promise<void> => drain(server, sockets, deadline)
      : drainerOnBun(server, sockets);
  return { url, port, drain: (deadline) => (drained ??= drainer(deadline)) };
}

async function drain(server: Server, sockets: ReadonlySet<Socket>, deadline: AbortSignal): Promise<void> {
  server.prependListener("request", (_request, response) => response.setHeader("connection", "close"));
  // Node counts a connection as idle while its answer is still being written, and as busy before its first byte.
  // So HTTP's own close(), which closes the idle ones, comes last.
  const closed = new Promise((resolve) => NetServer.prototype.close.call(server, resolve));
  const sweep = (): void => {
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    if (![...sockets].some((socket) => socket.writableLength > 0)) server.closeIdleConnections();
  };
  const sweeper = setInterval(sweep, 10);
  sweep();
  await finishesBefore(closed, deadline);
  clearInterval(sweeper);
  for (const socket of sockets) socket.destroy();
  await closed;
  server.close();
}
