import type { Socket } from "node:net";
import { WirepactError } from "../../../contract/errors.ts";
import type { Arrivals, Evict } from "../../../http/arrivals.ts";
import type { Mount } from "../../../http/mounting/mounts.ts";

/** Node's objects for a request, its headers at their longest, and the start of its body. */
const waitingRequestBytes = 32 * 1024;

/** Node tells a waiting response nothing when its connection closes. */
const waitingOn = new WeakMap<Socket, Set<Evict>>();

/** Node gives a pipelined request's response the socket only when the one before it is out. */
export function isPipelined({ response }: Mount): boolean {
  return response.socket === null && !response.writableEnded;
}

/** Holds a pipelined request back until its reply could be sent. Meanwhile it counts as still arriving. */
export function awaitTurn({ request, response }: Mount, arrivals: Arrivals): Promise<void> {
  return new Promise((resolve, reject) => {
    if (request.socket.destroyed) return reject(callerLeft);
    const waiting = lineOf(request.socket);
    const end = (error?: WirepactError): void => {
      waiting.delete(end);
      arrivals.remove(end);
      if (error === undefined) resolve();
      else reject(error);
    };
    waiting.add(end);
    response.once("socket", () => end());
    arrivals.add(end, waitingRequestBytes);
  });
}

const callerLeft = new WirepactError("cancelled", "The caller went away.");

function lineOf(socket: Socket): Set<Evict> {
  const known = waitingOn.get(socket);
  if (known !== undefined) return known;
  const waiting = new Set<Evict>();
  waitingOn.set(socket, waiting);
  socket.once("close", () => {
    for (const end of waiting) end(callerLeft);
  });
  return waiting;
}
