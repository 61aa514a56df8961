import type { Metadata, ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { setImmediate } from "../../../flow/real-time.ts";
import type { Arrivals, Evict } from "../../../http/arrivals.ts";
import type { Reader } from "../../../http/reader.ts";
import { internalError, toWireError, type WireError } from "../../port/wire-error.ts";
import { streamOf } from "../private-api.ts";
import type { Driver } from "../settings.ts";
import { statusNameOf } from "../status.ts";
import { encodeError, metadataNames, wellFormed, wrapError, wrapTypedError } from "../wire.ts";
import type { Readers } from "./readers.ts";

/** Answers an exchange whose request has arrived. */
export type Method = (exchange: Exchange, request: Buffer) => void;

/** A method that takes any number of messages, and gives one for each. It throws for bytes that are not its request. */
export interface Conversation {
  answer(message: Buffer): Buffer;
}

/** What the exchanges of one server share. */
export interface Desk {
  readonly grpc: Driver;
  readonly receiveTimeoutMs: number;
  readonly arrivals: Arrivals;
  readonly readers: Readers;
}

/** Many clients refuse metadata past 8 KiB. Base64 and percent-encoding bring these two to 7 KiB. */
const maxTrailerBytes = 4096;
const maxDetailsBytes = 512;

/** What a call holds before any of its request has come. */
const openCallBytes = 4096;

const ok = { code: 0, details: "" };
const callerLeft = new WirepactError("cancelled", "The caller has gone.");
const expired = new WirepactError("timeout", "The caller's deadline has passed.");

/** The server's side of one gRPC call: one request in, then messages and a status out. */
export class Exchange {
  /** Cancelled if the call closes before it is ended from here. */
  readonly cancellation = new Cancellation();
  /** Set before the method runs. */
  metadata!: Metadata;
  /** Its messages are those of a .proto. */
  isTyped = false;
  /** Told once, when the status has been written or the caller has gone. */
  onClose: (() => void) | undefined;
  readonly #call: ServerInterceptingCallInterface;
  readonly #desk: Desk;
  #reader: Reader | undefined;
  /** This call's part of what its reader has not read. */
  #unreadBytes = 0;
  #isCall = false;
  #isClosed = false;
  #hasSent = false;
  #isEnded = false;

  constructor(call: ServerInterceptingCallInterface, desk: Desk) {
    this.#call = call;
    this.#desk = desk;
  }

  get timeoutMs(): number | undefined {
    const deadline = Number(this.#call.getDeadline());
    return deadline === Number.POSITIVE_INFINITY ? undefined : deadline - Date.now();
  }

  receive(method: Method | Conversation): void {
    const call = this.#call;
    const { arrivals } = this.#desk;
    const stream = streamOf(call);
    const evict: Evict = (error) => this.fail(toWireError(error));
    const count = (bytes: number): void => void (this.#isEnded || arrivals.add(evict, bytes));
    let hasArrived = false;
    let request: Buffer | undefined;
    let timer: NodeJS.Timeout | undefined;
    call.start({
      onReceiveMetadata: (metadata) => {
        this.metadata = metadata;
        timer = setTimeout(() => this.#stalled(), this.#desk.receiveTimeoutMs);
        count(openCallBytes);
        stream.on("data", (piece: Buffer) => count(piece.length));
        call.startRead();
      },
      onReceiveMessage: (message: Buffer) => {
        if (typeof method !== "function") {
          arrivals.remove(evict);
          count(openCallBytes);
          timer?.refresh();
          return this.#converse(method, message);
        }
        if (request !== undefined) return this.fail({ code: "malformed", message: "Send only one request message." });
        request = message;
        // A compressed message has just grown.
        if (!this.#isEnded) count(Math.max(message.length, arrivals.remove(evict)));
        call.startRead();
      },
      onReceiveHalfClose: () => {
        hasArrived = true;
        arrivals.remove(evict);
        clearTimeout(timer);
        if (typeof method !== "function") this.end();
        else if (request === undefined)
          this.fail({ code: "malformed", message: "The call has no whole request message." });
        else if (!this.#isEnded) method(this, request);
        request = undefined;
      },
      onCancel: () => {
        clearTimeout(timer);
        this.#isClosed = true;
        if (!hasArrived) {
          arrivals.remove(evict);
          // A status leaves the stream half open, and what has come stays in memory until it closes.
          setImmediate(() => stream.close());
        }
        if (!this.#isEnded) {
          this.#isEnded = true;
          // The caller's timer runs a little ahead of the deadline as this side reckons it.
          this.cancellation.cancel((this.timeoutMs ?? Number.POSITIVE_INFINITY) < 20 ? expired : callerLeft);
        }
        this.#release(this.#unreadBytes);
        this.onClose?.();
      },
    });
  }

  /** The next message is read only once this one's answer is out. */
  #converse(conversation: Conversation, message: Buffer): void {
    if (this.meetReader("stream") === undefined) return;
    try {
      this.send(conversation.answer(message), () => this.#call.startRead());
    } catch {
      this.fail({ code: "malformed", message: "The message is not this method's request." });
    }
  }

  /** From here on, what is sent counts as unread. A call that has closed has no reader. */
  meetReader(kind: "call" | "stream"): Reader | undefined {
    const { readers } = this.#desk;
    const stream = streamOf(this.#call);
    if (this.#isClosed || stream.closed || stream.destroyed) return undefined;
    this.#isCall = kind === "call";
    this.#reader ??= this.#isCall ? readers.ofCall(stream) : readers.ofStream(stream);
    return this.#reader;
  }

  /** Holds a request back until its reader has room. Meanwhile it counts as still arriving. */
  awaitRoom(reader: Reader, request: Buffer, resume: () => void): void {
    const { arrivals } = this.#desk;
    const evict: Evict = (error) => this.fail(toWireError(error));
    const withdraw = reader.onRoom(() => {
      arrivals.remove(evict);
      if (!this.#isEnded) resume();
    });
    this.onClose = (): void => {
      withdraw();
      arrivals.remove(evict);
    };
    arrivals.add(evict, openCallBytes + request.length);
  }

  /** Counts bytes that wait to be sent. */
  hold(bytes: number): void {
    if (this.#isClosed) return;
    this.#unreadBytes += bytes;
    this.#reader?.add(bytes);
  }

  #release(bytes: number): void {
    const held = Math.min(bytes, this.#unreadBytes);
    this.#unreadBytes -= held;
    this.#reader?.remove(held);
  }

  open(): void {
    const metadata = new this.#desk.grpc.Metadata();
    if (this.isTyped) metadata.set(metadataNames.ordered, "1");
    this.#call.sendMetadata(metadata);
  }

  /**
   * `onSent` is called once flow control has let the message out, and never if the call closes first. `heldBytes` is
   * what `hold` has counted of it already.
   */
  send(message: Buffer, onSent?: () => void, heldBytes = 0): void {
    if (this.#isEnded) return;
    this.#hasSent = true;
    const bytes = Math.max(message.length, heldBytes);
    this.hold(bytes - heldBytes);
    const sent = this.#desk.readers.sending(streamOf(this.#call), this.#isCall ? message.length : 0);
    this.#call.sendMessage(message, () => {
      sent();
      this.#release(bytes);
      onSent?.();
    });
  }

  end(): void {
    if (this.#isEnded) return;
    this.#isEnded = true;
    this.#call.sendStatus(ok);
  }

  /** `flag` names a further trailer. */
  fail(error: WireError, flag?: string): void {
    if (this.#isEnded) return;
    let whole: Buffer;
    try {
      whole = encodeError(error);
    } catch {
      this.fail(internalError);
      return;
    }
    const fits = whole.length <= maxTrailerBytes;
    // On any status but OK, a grpc-js client drops the messages that it has not read yet.
    if ((this.#hasSent || !fits) && this.metadata.get(metadataNames.caller).length > 0) {
      this.send(this.isTyped ? wrapTypedError(error) : wrapError(error));
      this.end();
      return;
    }
    const { grpc } = this.#desk;
    const { code, declared } = error;
    const details = wellFormed(error.message, maxDetailsBytes);
    const metadata = new grpc.Metadata();
    metadata.set(metadataNames.error, fits ? whole : encodeError({ code, declared, message: details }, true));
    if (flag !== undefined) metadata.set(flag, "1");
    this.#isEnded = true;
    this.#call.sendStatus({ code: grpc.status[statusNameOf(error, this.isTyped)], details, metadata });
  }

  #stalled(): void {
    const message = `The request did not arrive within the server's receiveTimeoutMs, ${this.#desk.receiveTimeoutMs}.`;
    this.fail({ code: "timeout", message });
  }
}
