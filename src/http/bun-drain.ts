import type { Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { realPause } from "../flow/real-time.ts";

/**
 * Drains a server on Bun, where it is no `net.Server`, and so cannot stop listening without closing its idle
 * connections. Those include one whose answer is still being written, which only the response shows.
 */
export function drainerOnBun(server: Server, sockets: ReadonlySet<Socket>): (deadline: AbortSignal) => Promise<void> {
  const responses = new Set<ServerResponse>();
  server.prependListener("request", (_request, response) => {
    responses.add(response.once("close", () => responses.delete(response)));
  });
  return async (deadline) => {
    server.prependListener("request", (_request, response) => response.setHeader("connection", "close"));
    server.on("connection", (socket) => socket.destroy());
    while (responses.size > 0 && !deadline.aborted) await realPause(10, deadline);
    const closed = new Promise((resolve) => server.close(resolve));
    for (const socket of sockets) socket.destroy();
    await closed;
  };
}
