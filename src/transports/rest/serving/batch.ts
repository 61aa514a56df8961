import type { Body } from "../../../codec/codec.ts";
import { json } from "../../../codec/json.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { malformedPack } from "../../kit/batching/packing.ts";
import { ItemQueue } from "../../kit/item-queue.ts";
import type { Headers } from "../../port/message.ts";

/* A batch's request is JSON, an array of its pack in base64, so that every framework's body parser lets it through. */

export const packsType = "application/vnd.wirepact.packs";
/** The last two keep a compressor and nginx from holding quick answers back until the slowest. */
export const packsHeaders: Headers = {
  "content-type": packsType,
  "cache-control": "no-transform",
  "x-accel-buffering": "no",
};

export function writeBatch(packed: Body): string {
  return `["${bufferOf(packed).toString("base64")}"]`;
}

export function readBatch(body: Body): Buffer {
  const value = json.decode(body, 2);
  if (!Array.isArray(value) || typeof value[0] !== "string") throw malformedPack();
  const packed = Buffer.from(value[0], "base64");
  // Only the pack counts as admitted, so padding around it would be held for free.
  if (body.length > 2 * packed.length + 64) throw malformedPack();
  return packed;
}

/** A client's side: cuts a response into packs as it arrives. */
export class PackReader extends ItemQueue {
  readonly #maxPackBytes: number;
  #chunks: Buffer[] = [];
  #length = 0;
  #wanted = 4;

  constructor(maxPackBytes: number) {
    super();
    this.#maxPackBytes = maxPackBytes;
  }

  take(chunk: Buffer): void {
    if (this.isEnded) return;
    this.#chunks.push(chunk);
    this.#length += chunk.length;
    if (this.#length < this.#wanted) return;
    let bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    for (;;) {
      this.#wanted = 4 + (bytes.length < 4 ? 0 : bytes.readUInt32BE(0));
      if (bytes.length < this.#wanted) break;
      this.push([bytes.subarray(0, this.#wanted)]);
      bytes = bytes.subarray(this.#wanted);
    }
    this.#chunks = bytes.length === 0 ? [] : [bytes];
    this.#length = bytes.length;
    if (this.#wanted <= this.#maxPackBytes) return;
    const message = "An answer in the batch is too long. Raise the maxMessageBytes of restClient.";
    this.end(new WirepactError("too_large", message));
  }
}
