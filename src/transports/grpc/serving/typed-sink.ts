import type { Body } from "../../../codec/codec.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import type { ItemSink } from "../../port/calls.ts";
import { batchBytes, messageOverheadBytes } from "../wire.ts";
import type { Exchange } from "./exchange.ts";

/** Sends each item as a message of its own. The producer waits while as much is on its way as two batches hold. */
export class TypedSink implements ItemSink {
  readonly #exchange: Exchange;
  #bytes = 0;
  #makeRoom: (() => void) | undefined;

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
  }

  open(): void {
    this.#exchange.open();
  }

  write(item: Body): Promise<void> | undefined {
    const message = bufferOf(item);
    const bytes = message.length + messageOverheadBytes;
    this.#bytes += bytes;
    this.#exchange.send(message, () => {
      this.#bytes -= bytes;
      if (this.#bytes > batchBytes) return;
      this.#makeRoom?.();
      this.#makeRoom = undefined;
    });
    if (this.#bytes < 2 * batchBytes) return undefined;
    return new Promise((resolve) => {
      this.#makeRoom = resolve;
    });
  }

  flush(): void {}
}
