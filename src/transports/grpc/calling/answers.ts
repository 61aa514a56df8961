import type { Metadata, StatusObject } from "@grpc/grpc-js";
import type { Body } from "../../../codec/codec.ts";
import { WirepactError } from "../../../contract/errors.ts";
import type { Operation } from "../../../contract/service.ts";
import type { InFlight } from "../../../flow/in-flight.ts";
import { ItemQueue } from "../../kit/item-queue.ts";
import type { ItemSource } from "../../port/calls.ts";
import { fromWireError } from "../../port/wire-error.ts";
import { errorIn, failureOf } from "../status.ts";
import { batchBytes, messageOverheadBytes, metadataNames, readAnswer, readTypedAnswer } from "../wire.ts";
import type { CallListener, StartedCall } from "./invoker.ts";

const fellBehind =
  "The reader was more than maxMessageBytes behind, so the last items before this error may be missing.";

/**
 * The client's side of one gRPC call. It asks for a message only when the one before has been taken. A typed message
 * has only one item, so those are read ahead until they fill a batch. When a server other than Wirepact's fails a
 * stream, grpc-js drops the messages that it still holds, so such a stream is read ahead up to `maxMessageBytes`.
 */
export class Answers implements CallListener, ItemSource {
  readonly #operation: Operation;
  readonly #isTyped: boolean;
  readonly #maxMessageBytes: number;
  readonly #open: InFlight<Answers, true>;
  readonly #items = new ItemQueue();
  #call: StartedCall | undefined;
  #isAsking = true;
  #heldBytes = 0;
  #isForeign = false;

  /** It is a member of `open` for as long as its call runs. */
  constructor(operation: Operation, isTyped: boolean, maxMessageBytes: number, open: InFlight<Answers, true>) {
    this.#operation = operation;
    this.#isTyped = isTyped;
    this.#maxMessageBytes = maxMessageBytes;
    this.#open = open;
  }

  attach(call: StartedCall): void {
    this.#call = call;
    this.#open.set(this, true);
  }

  async read(): Promise<readonly Body[] | undefined> {
    const items = await this.#items.read();
    this.#heldBytes = 0;
    this.#ask();
    return items;
  }

  #ask(): void {
    if (this.#isAsking || this.#items.isEnded) return;
    this.#isAsking = true;
    this.#call?.read();
  }

  abandon(error: unknown): void {
    if (this.#items.isEnded) return;
    this.#finish(error);
    this.#call?.cancel();
  }

  readonly onReceiveMetadata = (metadata: Metadata): void => {
    if (this.#operation.kind !== "stream") return;
    this.#isForeign = this.#isTyped && metadata.get(metadataNames.ordered).length === 0;
    this.#items.push([]);
  };

  readonly onReceiveMessage = (message: Buffer): void => {
    if (this.#items.isEnded) return;
    this.#isAsking = false;
    const { fullName } = this.#operation;
    const limit = this.#maxMessageBytes;
    const answer = this.#isTyped ? readTypedAnswer(message) : readAnswer(message);
    if (answer === undefined) {
      this.abandon(new WirepactError("malformed", `The answer to "${fullName}" is not a Wirepact message.`));
    } else if (message.length > limit && answer.items.some((item) => item.length > limit)) {
      const text = `The output of "${fullName}" is larger than the client's maxMessageBytes, ${limit}.`;
      this.abandon(new WirepactError("too_large", text));
    } else {
      if (answer.error === undefined || answer.items.length > 0) this.#items.push(answer.items);
      if (answer.error !== undefined) this.abandon(fromWireError(answer.error, this.#operation));
      this.#heldBytes += message.length + messageOverheadBytes;
      if (this.#isTyped && this.#heldBytes < (this.#isForeign ? limit : batchBytes)) this.#ask();
    }
  };

  readonly onReceiveStatus = (status: StatusObject): void => {
    if (this.#items.isEnded) return;
    const sent = status.code === 0 ? undefined : errorIn(status);
    const note = this.#isForeign && !this.#isAsking ? fellBehind : undefined;
    if (sent !== undefined) this.#finish(fromWireError(sent, this.#operation));
    else this.#finish(status.code === 0 ? undefined : failureOf(status, this.#operation, note));
  };

  #finish(error: unknown): void {
    this.#items.end(error);
    this.#open.delete(this);
  }
}
