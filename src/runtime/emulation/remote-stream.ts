import type { Body } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import { ItemQueue } from "../../transports/kit/item-queue.ts";
import type { ItemSource } from "../../transports/port/calls.ts";
import { fromWireError } from "../../transports/port/wire-error.ts";
import { beatMs, errorIn, type Frame, maxSilentBeats, type Port, window } from "./frames.ts";

/** The reader's side of an emulated stream. It holds at most one window of items. */
export class RemoteStream implements ItemSource {
  readonly #port: Port;
  readonly #requestId: string;
  readonly #operation: Operation;
  readonly #onEnd: () => void;
  readonly #items = new ItemQueue();
  /** The first to answer. A request that is delivered twice may start another, which is told to stop. */
  #producer: string | undefined;
  #nextSeq = 0;
  #taken = 0;
  #credit = window;
  #silentBeats = 0;
  #beat: NodeJS.Timeout | undefined;

  constructor(port: Port, requestId: string, operation: Operation, onEnd: () => void) {
    this.#port = port;
    this.#requestId = requestId;
    this.#operation = operation;
    this.#onEnd = onEnd;
  }

  /** Asking for more shows that the items taken before have been used, so they are credited now. */
  async read(): Promise<readonly Body[] | undefined> {
    if (this.#taken + window - this.#credit >= window / 2) {
      this.#credit = this.#taken + window;
      this.#tell("credit");
    }
    const items = await this.#items.read(window / 2);
    this.#taken += items?.length ?? 0;
    return items;
  }

  /** Returns false for a frame from another producer. */
  take(frame: Frame): boolean {
    const { kind, seq, from } = frame;
    this.#producer ??= from;
    if (from !== this.#producer) return false;
    this.#beat ??= setInterval(() => this.#onBeat(), beatMs);
    this.#silentBeats = 0;
    if (seq < this.#nextSeq) return true;
    if (kind === "error" && Number.isNaN(seq)) this.#end(fromWireError(errorIn(frame), this.#operation));
    else if (seq !== this.#nextSeq || kind === "ping") this.#break(`lost an item: number ${this.#nextSeq} never came`);
    else if (kind === "item" && seq > this.#credit) this.#break("was sent more items than its window allows");
    else if (kind === "open") this.#items.push([]);
    else if (kind === "item") this.#items.push([frame.body]);
    else if (kind === "end") this.#end(undefined);
    else if (kind === "error") this.#end(fromWireError(errorIn(frame), this.#operation));
    this.#nextSeq++;
    return true;
  }

  /** Ends the stream from this side, and stops its producer. */
  fail(error: unknown): void {
    this.#tell("cancel");
    this.#end(error);
  }

  #onBeat(): void {
    if (++this.#silentBeats <= maxSilentBeats) this.#tell("credit");
    else this.#break(`has heard nothing from its server for ${(beatMs * maxSilentBeats) / 1000} s`);
  }

  #break(what: string): void {
    this.fail(new WirepactError("unavailable", `The stream "${this.#operation.fullName}" ${what}.`));
  }

  /** A frame that is lost is made good by the next beat, or by the producer's own count of silent ones. */
  #tell(kind: "credit" | "cancel"): void {
    if (this.#producer === undefined || this.#items.isEnded) return;
    this.#port.send({ to: this.#producer, requestId: this.#requestId, kind, seq: this.#credit }).catch(() => {});
  }

  #end(error: unknown): void {
    this.#items.end(error);
    clearInterval(this.#beat);
    this.#onEnd();
  }
}
