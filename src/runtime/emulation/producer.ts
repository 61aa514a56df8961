import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import type { Incoming, ItemSink, Route } from "../../transports/port/calls.ts";
import { beatMs, type Frame, type FrameKind, maxSilentBeats, type Port, window } from "./frames.ts";

/** The server's side of an emulated stream. It waits for credit, so a slow reader stalls nothing else. */
export class Producer implements ItemSink {
  readonly cancellation = new Cancellation();
  /** Resolves once the last frame is sent. It never rejects. */
  readonly ended: Promise<void>;
  readonly #port: Port;
  readonly #reader: string;
  readonly #requestId: string;
  readonly #contentType: string;
  #seq = -1;
  #credit = window;
  #silentBeats = 0;
  #isReaderGone = false;
  #resume: (() => void) | undefined;

  constructor(port: Port, reader: string, requestId: string, route: Route, incoming: Omit<Incoming, "cancellation">) {
    this.#port = port;
    this.#reader = reader;
    this.#requestId = requestId;
    this.#contentType = incoming.contentType;
    // Beats begin before the stream opens, so a reader that leaves while its handler sets up is noticed too.
    const beat = setInterval(() => this.#onBeat(), beatMs);
    this.ended = route.stream({ ...incoming, cancellation: this.cancellation }, this).then(async (error) => {
      clearInterval(beat);
      if (this.#isReaderGone) return;
      await this.#send(error === undefined ? "end" : "error", ++this.#seq, json.contentType, json.encode(error));
    });
  }

  open(): void {
    void this.#send("open", ++this.#seq, json.contentType, "");
  }

  write(item: Body): Promise<void> | undefined {
    void this.#send("item", ++this.#seq, this.#contentType, item);
    if (this.#seq < this.#credit) return undefined;
    return new Promise((resolve) => {
      this.#resume = resolve;
    });
  }

  take({ kind, seq }: Frame): void {
    this.#silentBeats = 0;
    if (kind === "cancel") this.#abandon("The reader has left the stream.");
    if (kind !== "credit" || !(seq > this.#credit)) return;
    this.#credit = Math.min(seq, this.#seq + window);
    this.#resume?.();
  }

  cutOff(cause: unknown): void {
    this.#abandon("The stream's reader cannot be reached.", cause);
  }

  #onBeat(): void {
    if (++this.#silentBeats <= maxSilentBeats) void this.#send("ping", this.#seq, json.contentType, "");
    else this.#abandon("The stream's reader has gone silent.");
  }

  #abandon(why: string, cause?: unknown): void {
    this.#isReaderGone = true;
    this.cancellation.cancel(new WirepactError("cancelled", why, { cause }));
  }

  #send(kind: FrameKind, seq: number, contentType: string, body: Body): Promise<void> {
    return this.#port
      .send({ to: this.#reader, requestId: this.#requestId, kind, seq, contentType, body })
      .catch((cause: unknown) => this.cutOff(cause));
  }
}
