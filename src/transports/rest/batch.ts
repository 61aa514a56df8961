import type { Body } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { malformedPack } from "../kit/batching/packing.ts";
import type { ItemSource } from "../port/calls.ts";
import type { Headers } from "../port/message.ts";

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
  const value = json.decode(body);
  if (!Array.isArray(value) || typeof value[0] !== "string") throw malformedPack();
  return Buffer.from(value[0], "base64");
}

/** A client's side: cuts a response into packs as it arrives. */
export class PackReader implements ItemSource {
  readonly #maxPackBytes: number;
  #chunks: Buffer[] = [];
  #length = 0;
  #wanted = 4;
  #packs: Buffer[] = [];
  #ending: { readonly error: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(maxPackBytes: number) {
    this.#maxPackBytes = maxPackBytes;
  }

  take(chunk: Buffer): void {
    if (this.#ending !== undefined) return;
    this.#chunks.push(chunk);
    this.#length += chunk.length;
    if (this.#length < this.#wanted) return;
    let bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    for (;;) {
      this.#wanted = 4 + (bytes.length < 4 ? 0 : bytes.readUInt32BE(0));
      if (bytes.length < this.#wanted) break;
      this.#packs.push(bytes.subarray(0, this.#wanted));
      bytes = bytes.subarray(this.#wanted);
    }
    this.#chunks = bytes.length === 0 ? [] : [bytes];
    this.#length = bytes.length;
    if (this.#wanted <= this.#maxPackBytes) this.#wake?.();
    else
      this.end(
        new WirepactError("too_large", "An answer in the batch is too long. Raise the maxMessageBytes of restClient."),
      );
  }

  end(error?: unknown): void {
    this.#ending ??= { error };
    this.#wake?.();
  }

  async read(): Promise<readonly Body[] | undefined> {
    while (this.#packs.length === 0 && this.#ending === undefined) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    if (this.#packs.length > 0) return this.#packs.splice(0);
    if (this.#ending?.error !== undefined) throw this.#ending.error;
    return undefined;
  }
}
