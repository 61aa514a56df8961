import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import { frameHeaders, newAddress } from "../../transports/port/frames.ts";
import type { Message } from "../../transports/port/message.ts";
import type { Link, PublishControl } from "../../transports/port/transport.ts";
import { internalError, readWireError, type WireError } from "../../transports/port/wire-error.ts";
import { defaultTimeoutMs } from "../call/types.ts";
import { plainDispatch } from "../publish/dispatch-options.ts";

/*
 * Calls and streams over publish/subscribe. A request goes to its service's channel, where servers compete, and names
 * the sender's address: one private channel for each running app. Everything else is a frame sent to an address,
 * under its request's message id.
 *
 *   call     request, then `reply` or `error`
 *   stream   request, then `open` (0), `item` (1, 2, ...) and `end` or `error`, each with the next sequence number
 *
 * A reader sends `credit` with the highest item number that it has room for, and `cancel` when it leaves. Each second
 * the reader repeats its credit and the producer sends `ping` with its last number, so each notices if the other is gone.
 */

export type FrameKind = "reply" | "error" | "open" | "item" | "end" | "ping" | "credit" | "cancel";

/** How many items a producer may be ahead of its reader. */
export const window = 32;
export const beatMs = 1000;
/** Beats are counted, not timed, so a process whose own event loop was blocked does not blame the other. */
export const maxSilentBeats = 8;

export interface Frame {
  readonly kind: string | undefined;
  readonly seq: number;
  /** The sender's address. Only a stream's frames have it. */
  readonly from: string | undefined;
  readonly body: Body;
}

/** A request must not be able to make its server publish to an event's channel. */
export function addressIn({ headers }: Message): string | undefined {
  const address = headers[frameHeaders.replyTo];
  return address !== undefined && /^wirepact\.reply\.[\w.-]{1,120}$/.test(address) ? address : undefined;
}

export function readFrame(message: Message): Frame {
  const { headers, body } = message;
  return { kind: headers[frameHeaders.kind], seq: Number(headers[frameHeaders.seq]), from: addressIn(message), body };
}

export function errorIn({ body }: Frame): WireError {
  try {
    return readWireError(json.decode(body)) ?? internalError;
  } catch {
    return internalError;
  }
}

export interface OutgoingFrame {
  readonly to: string;
  readonly requestId: string;
  readonly kind: FrameKind;
  /** Given for a stream's frames, which then also carry this app's address. */
  readonly seq?: number;
  readonly contentType?: string;
  readonly body?: Body;
}

/** One app's end of the emulation on one transport. */
export class Port {
  readonly address: string;
  readonly proof: string;
  readonly #link: () => Link;

  constructor(app: string, link: () => Link) {
    ({ address: this.address, proof: this.proof } = newAddress(app));
    this.#link = link;
  }

  request(message: Message, timeoutMs: number | undefined, cancellation: Cancellation): Promise<void> {
    return this.#publish(message, new RequestControl(timeoutMs ?? defaultTimeoutMs, cancellation));
  }

  send(frame: OutgoingFrame): Promise<void> {
    const { to, requestId, kind, seq, contentType = json.contentType } = frame;
    const headers: Record<string, string> = { [frameHeaders.kind]: kind };
    if (seq !== undefined) {
      headers[frameHeaders.seq] = String(seq);
      headers[frameHeaders.replyTo] = this.address;
    }
    const body = "body" in frame ? (frame.body as Body) : "";
    const message = { id: requestId, channel: to, key: undefined, headers, contentType, body };
    return this.#publish(message, seq === undefined ? replyControl : streamControl);
  }

  #publish(message: Message, control: PublishControl): Promise<void> {
    return this.#link().publish?.([message], control) ?? Promise.reject(new Error("The link cannot publish."));
  }
}

class RequestControl implements PublishControl {
  readonly purpose = "request";
  readonly timeoutMs: number;
  readonly dispatch = plainDispatch;
  readonly #cancellation: Cancellation;

  constructor(timeoutMs: number, cancellation: Cancellation) {
    this.timeoutMs = timeoutMs;
    this.#cancellation = cancellation;
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }
}

const replyControl: PublishControl = {
  purpose: "reply",
  timeoutMs: beatMs * maxSilentBeats,
  dispatch: plainDispatch,
  signal: undefined,
};
const streamControl: PublishControl = { ...replyControl, isStreamed: true };
