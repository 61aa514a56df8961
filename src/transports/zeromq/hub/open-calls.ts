import { json } from "../../../codec/json.ts";
import { InFlight } from "../../../flow/in-flight.ts";
import { frameHeaders, needsProof } from "../../port/frames.ts";
import { type Call, type Packet, packetOf } from "../packet.ts";
import { maxOpenCalls } from "../protocol.ts";
import type { Peer } from "./group.ts";

/** Gives `undefined` for a request that cannot be answered. */
export function callIn(packet: Packet, channel: string, caller: Peer): Call | undefined {
  const [id, , headers] = packet.peek() ?? [];
  const address = headers?.[frameHeaders.replyTo];
  if (id === undefined || address === undefined || id.length + address.length > 512) return undefined;
  return { id, channel, caller, address };
}

/** An address with no proof may have changed hands since the request was sent. */
export function isMeantFor(holder: Peer | undefined, { caller, address }: Call): boolean {
  return holder === caller || needsProof(address);
}

/** The frame that ends a call whose server has gone. */
export function failureOf({ id, channel, address, producer }: Call, mayHaveRun: boolean): Packet {
  const message = `The server of "${channel}" has gone, and the request ${mayHaveRun ? "may have run" : "was not run"}.`;
  const headers = { [frameHeaders.kind]: "error", ...(producer && { [frameHeaders.replyTo]: producer }) };
  const body = json.encode({ code: "unavailable", message });
  return packetOf({ id, channel: address, key: undefined, headers, contentType: json.contentType, body });
}

/** Which server holds which calls, from the request that it is given to the last frame that it sends. */
export class OpenCalls {
  readonly #byServer = new Map<Peer, InFlight<string, Call>>();

  hold(server: Peer, call: Call): void {
    const calls = this.#byServer.get(server) ?? new InFlight<string, Call>();
    this.#byServer.set(server, calls);
    // Some calls never get a last frame, such as a stream whose reader has died.
    if (calls.size >= maxOpenCalls) for (const key of calls.keys().slice(0, maxOpenCalls / 10)) calls.delete(key);
    calls.set(keyOf(call.address, call.id), call);
  }

  /** Notes a frame on its way to the holder of an address, and says whether it may go there. */
  pass(packet: Packet, sender: Peer, address: string, holder: Peer | undefined): boolean {
    const head = packet.peek();
    if (head === undefined) return true;
    const [id, , { [frameHeaders.kind]: kind, [frameHeaders.replyTo]: from }] = head;
    if (kind === "cancel" && holder !== undefined && from !== undefined) {
      const calls = this.#byServer.get(holder);
      if (calls?.get(keyOf(from, id))?.caller === sender) calls.delete(keyOf(from, id));
      return true;
    }
    const calls = this.#byServer.get(sender);
    const key = keyOf(address, id);
    const call = calls?.get(key);
    // Its request may have gone through the hub before this one.
    if (call === undefined) return true;
    if (kind === "open") call.producer = from;
    else if (kind === "reply" || kind === "error" || kind === "end") calls?.delete(key);
    return isMeantFor(holder, call);
  }

  /** Gives the calls that a server leaves unanswered. */
  release(server: Peer): Call[] {
    const calls = this.#byServer.get(server);
    this.#byServer.delete(server);
    return calls?.values() ?? [];
  }
}

function keyOf(address: string, id: string): string {
  return `${address} ${id}`;
}
