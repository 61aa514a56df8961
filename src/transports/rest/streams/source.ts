import { createParser, type EventSourceMessage, type EventSourceParser } from "eventsource-parser";
import type { Body } from "../../../codec/codec.ts";
import { fromBase64, json, malformed } from "../../../codec/json.ts";
import { exceeds } from "../../../codec/size.ts";
import { hasCode, isWirepactError, messageOf, quote, WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { ItemQueue } from "../../kit/item-queue.ts";
import type { Reply, Request } from "../../port/calls.ts";
import { fromWireError, tooLarge } from "../../port/wire-error.ts";
import { problemType, readProblem } from "../problem.ts";
import { answerBytesOf } from "../protocol.ts";
import { defaultHeartbeatMs, endEvent, eventStreamType, interruptedEvent, readGreeting, windowLength } from "./wire.ts";

/** Silence is counted in ticks of a timer, so a blocked event loop or a frozen tab makes no server look dead. */
const maxSilentBeats = 3;

/** Both clients' side of a stream: reads a response's events as they arrive. Only an `end` event completes it. */
export class EventReader extends ItemQueue {
  readonly contentType: string = eventStreamType;
  /** Of this one request. A stream may outlive it, since middleware can open another. */
  readonly cancellation: Cancellation = new Cancellation();
  readonly #request: Request;
  readonly #maxItemBytes: number;
  readonly #isJson: boolean;
  readonly #utf8 = new TextDecoder("utf-8", { fatal: true });
  readonly #parser: EventSourceParser;
  #arrived: Body[] = [];
  #unreadLength = 0;
  #hasBegun = false;
  #makeRoom: (() => void) | undefined;
  #watch: ReturnType<typeof setInterval> | undefined;
  #silentBeats = 0;

  constructor(request: Request, maxItemBytes: number) {
    super();
    this.#request = request;
    this.#maxItemBytes = maxItemBytes;
    this.#isJson = request.contentType === json.contentType;
    this.#parser = createParser({
      // Base64 takes four characters for three bytes.
      maxBufferSize: Math.ceil(answerBytesOf(maxItemBytes) * (this.#isJson ? 1 : 4 / 3)),
      onEvent: (event) => this.#onEvent(event),
      onComment: (comment) => this.#onComment(comment),
      onError({ type }): void {
        // The standard has a reader ignore the other faults, such as an unknown field.
        if (type !== "max-buffer-size-exceeded") return;
        throw new WirepactError("too_large", `An item is longer than the client's maxMessageBytes, ${maxItemBytes}.`);
      },
    });
    request.cancellation.onCancel(this.#abandon);
  }

  /** Takes a piece of the response. A promise means that there is no room for another until it resolves. */
  take(chunk: Uint8Array): Promise<void> | undefined {
    if (!this.isEnded) this.#parse(chunk);
    if (this.isEnded || this.#unreadLength < windowLength) return undefined;
    return new Promise((resolve) => {
      this.#makeRoom = resolve;
    });
  }

  /** `answer` settles when the response is over, however that came about. */
  endWith(answer: Promise<Reply>): this {
    const { operation } = this.#request;
    const notStream = `The server answered "${operation.fullName}" with no stream. Check the client's url and contract.`;
    answer
      .finally(() => this.#request.cancellation.offCancel(this.#abandon))
      .then(
        ({ error }) => {
          if (this.isEnded) return;
          if (this.#hasBegun) this.#cut("its response ended early");
          else this.end(error ? fromWireError(error, operation) : new WirepactError("malformed", notStream));
        },
        (error: unknown) => {
          if (this.#hasBegun && hasCode(error, "unavailable")) this.#cut(messageOf(error.cause), error.cause);
          else this.end(error);
        },
      );
    return this;
  }

  override async read(): Promise<readonly Body[] | undefined> {
    const items = await super.read();
    this.#unreadLength = 0;
    this.#makeRoom?.();
    this.#makeRoom = undefined;
    return items;
  }

  override end(error?: unknown): void {
    clearInterval(this.#watch);
    this.#handOver();
    super.end(error);
  }

  readonly #abandon = (reason: unknown): void => {
    this.end(reason);
    this.cancellation.cancel(reason);
    this.#makeRoom?.();
  };

  #parse(chunk: Uint8Array): void {
    this.#silentBeats = 0;
    if (!this.#hasBegun) {
      this.#hasBegun = true;
      this.#expectBeats(defaultHeartbeatMs);
      this.push([]);
    }
    try {
      this.#parser.feed(this.#utf8.decode(chunk, { stream: true }));
      this.#handOver();
    } catch (error) {
      this.#abandon(isWirepactError(error) ? error : malformed("is not UTF-8"));
    }
  }

  #handOver(): void {
    if (this.#arrived.length > 0) this.push(this.#arrived.splice(0));
  }

  #onEvent({ event = "message", data }: EventSourceMessage): void {
    if (this.isEnded) return;
    if (event === "message") {
      const item = this.#isJson ? data : fromBase64(data);
      if (exceeds(item, this.#maxItemBytes)) throw fromWireError(tooLarge("output", item, this.#maxItemBytes));
      this.#arrived.push(item);
      // An empty item takes room too.
      this.#unreadLength += data.length + 8;
    } else if (event === endEvent && data === "null") this.end();
    else if (event === endEvent || event === interruptedEvent) {
      this.end(fromWireError(readProblem(200, problemType, data), this.#request.operation));
    }
  }

  #onComment(comment: string): void {
    const greeting = this.isEnded ? undefined : readGreeting(comment);
    if (greeting === undefined) return;
    if (greeting.contentType !== this.#request.contentType) {
      const message = `The server streams ${quote(greeting.contentType)}, and this client reads ${this.#request.contentType}.`;
      throw new WirepactError("malformed", `${message} Give both the same codec.`);
    }
    this.#expectBeats(greeting.heartbeatMs);
  }

  #expectBeats(heartbeatMs: number): void {
    clearInterval(this.#watch);
    this.#watch = setInterval(() => {
      // A reader that has paused the response hears nothing.
      if (this.#makeRoom !== undefined || ++this.#silentBeats <= maxSilentBeats) return;
      this.#cut(
        `no heartbeat came for ${maxSilentBeats * heartbeatMs} ms, so its server is gone or a proxy buffers it`,
      );
    }, heartbeatMs);
    // A browser's timer is a number.
    (this.#watch as { unref?(): void }).unref?.();
  }

  #cut(why: string, cause?: unknown): void {
    const message = `The stream "${this.#request.operation.fullName}" was cut (${why}). Open it again.`;
    this.#abandon(new WirepactError("unavailable", message, { cause }));
  }
}
