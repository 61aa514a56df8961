import type * as Zmq from "zeromq";
import { WirepactError } from "../../contract/errors.ts";
import { loadDriver } from "../../flow/drivers/load.ts";
import requireZeromq from "../../flow/drivers/zeromq.cjs";
import { setImmediate } from "../../flow/real-time.ts";
import type { Settings } from "./options.ts";

export function driverFor({ curveKey }: Settings): typeof Zmq {
  const driver = loadDriver<typeof Zmq>(requireZeromq, "wirepact/zeromq");
  if (curveKey === undefined || driver.capability.curve) return driver;
  throw new WirepactError("invalid_config", "This build of zeromq has no CURVE. Use one that has, or remove curve.");
}

/** What both ends ask of their socket. */
export function socketOptions({ endpoint, heartbeatTimeoutMs }: Settings): Zmq.SocketOptions<Zmq.Dealer | Zmq.Router> {
  return {
    // A send is queued or fails at once, so none is ever pending. Credit keeps the queue far below its mark.
    sendTimeout: 0,
    sendHighWaterMark: 100_000,
    receiveHighWaterMark: 10_000,
    // ZeroMQ's own thread answers these, so a process whose event loop is busy is not taken for dead.
    heartbeatInterval: Math.ceil(heartbeatTimeoutMs / 5),
    heartbeatTimeout: heartbeatTimeoutMs,
    // The last frames of a stop that has run out of time still get this long to leave.
    linger: 250,
    ipv6: endpoint.includes("["),
  };
}

/** A frame this long ends the turn, so that its answers leave and the other end works on them during the next frame. */
const turnBytes = 4096;

/** Reads a socket until it is closed. */
export async function receiveAll(socket: Zmq.Dealer | Zmq.Router, take: (frames: Buffer[]) => void): Promise<void> {
  while (!socket.closed) {
    try {
      const frames = await socket.receive();
      take(frames);
      if ((frames.at(-1)?.length ?? 0) >= turnBytes) await new Promise((resolve) => setImmediate(resolve));
    } catch (error) {
      if (!socket.closed) throw error;
    }
  }
}

/** How long the other end gets to answer a farewell, which a live one does at once. */
export const farewellMs = 1000;
