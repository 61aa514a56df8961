import type { StatusObject } from "@grpc/grpc-js";
import type { Body } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import type { ItemSource } from "../port/calls.ts";
import { fromWireError } from "../port/wire-error.ts";
import type { CallListener, StartedCall } from "./invoker.ts";
import { errorIn, failureOf } from "./status.ts";
import { readAnswer } from "./wire.ts";

type Items = readonly Body[] | undefined;

/** The client's side of one gRPC call. It asks for a message only when the one before has been taken. */
export class Answers implements CallListener, ItemSource {
  readonly #operation: Operation;
  readonly #maxMessageBytes: number;
  readonly #open: Set<Answers>;
  readonly #batches: (readonly Body[])[] = [];
  #call: StartedCall | undefined;
  #reader: { resolve(items: Items): void; reject(error: unknown): void } | undefined;
  #isAsking = true;
  #isOver = false;
  #error: unknown;

  /** It is a member of `open` for as long as its call runs. */
  constructor(operation: Operation, maxMessageBytes: number, open: Set<Answers>) {
    this.#operation = operation;
    this.#maxMessageBytes = maxMessageBytes;
    this.#open = open;
  }

  attach(call: StartedCall): void {
    this.#call = call;
    this.#open.add(this);
  }

  read(): Promise<Items> {
    return new Promise((resolve, reject) => {
      this.#reader = { resolve, reject };
      this.#deliver();
    });
  }

  abandon(error: unknown): void {
    if (this.#isOver) return;
    this.#finish(error);
    this.#call?.cancel();
  }

  readonly onReceiveMetadata = (): void => {
    if (this.#operation.kind === "call") return;
    this.#batches.push([]);
    this.#deliver();
  };

  readonly onReceiveMessage = (message: Buffer): void => {
    if (this.#isOver) return;
    this.#isAsking = false;
    const { fullName } = this.#operation;
    const limit = this.#maxMessageBytes;
    const answer = readAnswer(message);
    if (answer === undefined) {
      this.abandon(new WirepactError("malformed", `The answer to "${fullName}" is not a Wirepact message.`));
    } else if (message.length > limit && answer.items.some((item) => item.length > limit)) {
      const text = `The output of "${fullName}" is larger than the client's maxMessageBytes, ${limit}.`;
      this.abandon(new WirepactError("too_large", text));
    } else {
      if (answer.error === undefined || answer.items.length > 0) this.#batches.push(answer.items);
      if (answer.error === undefined) this.#deliver();
      else this.abandon(fromWireError(answer.error, this.#operation));
    }
  };

  readonly onReceiveStatus = (status: StatusObject): void => {
    if (this.#isOver) return;
    const sent = status.code === 0 ? undefined : errorIn(status);
    if (sent !== undefined) this.#finish(fromWireError(sent, this.#operation));
    else this.#finish(status.code === 0 ? undefined : failureOf(status, this.#operation));
  };

  #finish(error: unknown): void {
    this.#isOver = true;
    this.#error = error;
    this.#open.delete(this);
    this.#deliver();
  }

  #deliver(): void {
    const reader = this.#reader;
    if (reader === undefined) return;
    const items = this.#batches.shift();
    if (!this.#isOver && !this.#isAsking && this.#batches.length === 0) {
      this.#isAsking = true;
      this.#call?.read();
    }
    if (items === undefined && !this.#isOver) return;
    this.#reader = undefined;
    if (items === undefined && this.#error !== undefined) reader.reject(this.#error);
    else reader.resolve(items);
  }
}
