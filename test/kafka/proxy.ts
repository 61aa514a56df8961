import { once } from "node:events";
import { connect, createServer } from "node:net";

export const apiKeys = { produce: 0, fetch: 1, metadata: 3, offsetFetch: 9, heartbeat: 12 };

/**
 * Forwards to the broker, and lets a test decide the fate of each request of one app: "cut" breaks the connection
 * before the broker sees it, "lose-answer" after the broker has answered, and "swallow" leaves it unanswered.
 */
export async function startProxy(port, brokerPort) {
  const rules = new Map();
  const sockets = new Set<import("node:net").Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: brokerPort, host: "127.0.0.1", noDelay: true });
    const cut = () => [client, upstream].map((socket) => sockets.delete(socket) && socket.destroy());
    for (const socket of [client, upstream]) sockets.add(socket.on("error", cut).on("close", cut));
    let pending = Buffer.alloc(0);
    let losesAnswer = false;
    upstream.on("data", (chunk) => (losesAnswer ? cut() : client.write(chunk)));
    client.on("data", (chunk) => {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= 4 && pending.length >= 4 + pending.readInt32BE(0)) {
        const request = pending.subarray(0, 4 + pending.readInt32BE(0));
        pending = pending.subarray(request.length);
        const app = request.toString("utf8", 14, 14 + request.readInt16BE(12));
        const fate = rules.get(app)?.(request.readInt16BE(4), request);
        losesAnswer ||= fate === "lose-answer";
        if (fate === "cut") cut();
        else if (fate !== "swallow") upstream.write(request);
      }
    });
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    options: { brokers: [`127.0.0.1:${port}`] },
    rules,
    async close() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), "close");
    },
  };
}
