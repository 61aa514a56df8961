import type { Body } from "../../../codec/codec.ts";
import { json } from "../../../codec/json.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { setImmediate } from "../../../flow/real-time.ts";
import type { ItemSink } from "../../port/calls.ts";
import type { Headers } from "../../port/message.ts";
import type { WireError } from "../../port/wire-error.ts";
import type { Outflow } from "../serving/outflow.ts";
import { endEvent, eventStreamType, type Greeting, interruptedEvent, windowLength, writeGreeting } from "./wire.ts";

/**
 * With `no-store`, Chromium's fetch reads no faster than its page. `no-transform` keeps a compressor from holding
 * items back, and the last header does the same for nginx.
 */
export const eventStreamHeaders: Headers = {
  "content-type": eventStreamType,
  "cache-control": "no-store, no-transform",
  "x-accel-buffering": "no",
};

const eventEnd = Buffer.from("\n\n");

interface Failure {
  readonly error: WireError;
  readonly problem: Body;
}

/** Whether a stream that fails so is worth opening again. */
export function isInterruption({ code, declared }: WireError): boolean {
  return code === "unavailable" && !declared;
}

export function lastEvent(failure: Failure | undefined): string {
  const name = failure !== undefined && isInterruption(failure.error) ? interruptedEvent : endEvent;
  return `event: ${name}\ndata: ${oneLine(failure?.problem ?? "null")}\n\n`;
}

/** Writes items as server-sent events. One part is on its way while the next fills, and then the producer waits. */
export class EventSink implements ItemSink {
  readonly #greeting: Greeting;
  readonly #isJson: boolean;
  readonly #respond: () => Outflow | undefined;
  /** Present from the response's beginning until its last event. */
  #outflow: Outflow | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #text = "";
  /** A part is on its way, or is about to be. */
  #isBusy = false;
  #makeRoom: (() => void) | undefined;

  /** `respond` begins the response, and gives nothing if that is to have no body. */
  constructor(greeting: Greeting, respond: () => Outflow | undefined) {
    this.#greeting = greeting;
    this.#isJson = greeting.contentType === json.contentType;
    this.#respond = respond;
  }

  get isOpen(): boolean {
    return this.#outflow !== undefined;
  }

  open(): void {
    this.#outflow = this.#respond();
    if (this.#outflow === undefined) return;
    // A turn of the event loop comes between parts, so that a quick producer and a quick reader starve nobody.
    this.#outflow.onEmptied = () => setImmediate(this.#next);
    this.#heartbeat = setInterval(() => this.#isBusy || this.#gather(":\n\n"), this.#greeting.heartbeatMs).unref();
    // Frameworks and proxies hold the headers back until the body has begun.
    this.#gather(writeGreeting(this.#greeting));
  }

  write(item: Body): Promise<void> | undefined {
    if (this.#outflow === undefined) return undefined;
    if (this.#isJson && typeof item !== "string" && isOneLine(bufferOf(item))) {
      this.#send(Buffer.concat([Buffer.from(`${this.#text}data: `), item, eventEnd]));
    } else {
      this.#gather(`data: ${this.#isJson ? oneLine(item) : bufferOf(item).toString("base64")}\n\n`);
      if (this.#text.length < windowLength) return undefined;
      this.#send(this.#text);
    }
    return new Promise((resolve) => {
      this.#makeRoom = resolve;
    });
  }

  /** Sends the last event: with no failure, that of a stream that is complete. */
  end(failure?: Failure): void {
    clearInterval(this.#heartbeat);
    this.#send(this.#text + lastEvent(failure));
    this.#outflow?.finish();
    this.#outflow = undefined;
  }

  #gather(text: string): void {
    this.#text += text;
    if (this.#isBusy) return;
    this.#isBusy = true;
    // A tick comes after the promise jobs, so every item that needs no I/O is in by then.
    process.nextTick(this.#next);
  }

  readonly #next = (): void => {
    if (this.#outflow?.isEmpty === false) return;
    if (this.#text === "") this.#isBusy = false;
    else this.#send(this.#text);
    this.#makeRoom?.();
    this.#makeRoom = undefined;
  };

  #send(part: Body): void {
    this.#text = "";
    this.#isBusy = true;
    this.#outflow?.add(part);
  }
}

function isOneLine(text: string | Buffer): boolean {
  return !text.includes("\n") && !text.includes("\r");
}

/** A user's JSON codec may indent. JSON has line breaks only between its tokens, where a space means the same. */
function oneLine(body: Body): string {
  const text = typeof body === "string" ? body : bufferOf(body).toString();
  return isOneLine(text) ? text : text.replace(/[\r\n]/g, " ");
}
