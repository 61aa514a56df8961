import { WirepactError } from "../contract/errors.ts";
import { wholeNumber } from "../contract/numbers.ts";
import { InFlight } from "../flow/in-flight.ts";
import type { ListenOptions } from "./binding.ts";

/** Ends a request that is still arriving. It also stands for that request. */
export type Evict = (error: WirepactError) => void;

const defaultBytes = 256 * 1024 * 1024;
/** The objects that hold a piece, so that a body sent byte by byte counts for what it costs. */
const pieceOverheadBytes = 1024;

/**
 * Bounds what one server holds of requests that have not arrived whole, over all its connections. Past the bound it
 * refuses those that have been silent longest, so stalled senders cannot keep a working one out.
 */
export class Arrivals {
  readonly #maxBytes: number;
  /** The longest silent is first. */
  readonly #held = new InFlight<Evict, number>();
  #bytes = 0;

  constructor(listen: ListenOptions | undefined, maxRequestBytes: number) {
    const min = 2 * maxRequestBytes;
    const given = listen?.maxArrivingBytes ?? Math.max(defaultBytes, 2 * min);
    this.#maxBytes = wholeNumber("listen.maxArrivingBytes", given, { min, max: Number.MAX_SAFE_INTEGER });
  }

  /** Counts one more piece of a request. It may evict any request, this one included. */
  add(request: Evict, pieceBytes: number): void {
    const bytes = this.remove(request) + pieceBytes + pieceOverheadBytes;
    this.#held.set(request, bytes);
    this.#bytes += bytes;
    if (this.#bytes <= this.#maxBytes) return;
    const what = `Requests that are still arriving fill the server's listen.maxArrivingBytes, ${this.#maxBytes}`;
    const error = new WirepactError("unavailable", `${what}, so this one was not run. Send it again.`);
    while (this.#bytes > this.#maxBytes) {
      const evict = this.#held.oldest as Evict;
      this.remove(evict);
      evict(error);
    }
  }

  /** Gives the bytes that the request held. */
  remove(request: Evict): number {
    const bytes = this.#held.get(request);
    if (bytes === undefined) return 0;
    this.#held.delete(request);
    this.#bytes -= bytes;
    return bytes;
  }
}
