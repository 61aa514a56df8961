import type { Body } from "../../../codec/codec.ts";
import { byteLengthOf } from "../../../codec/size.ts";

/** A batch ends with the message that takes it past this. */
export const maxBatchBytes = 4 * 1024 * 1024;

export interface Candidate {
  readonly body: Body;
  /** The largest batch that it may be in, since a larger one has failed. */
  readonly cap: number | undefined;
  /** It has failed alone before, so it goes only with others that have. */
  readonly isRetry: boolean;
}

/** A batch that is being filled. It decides what fits, for every transport. */
export class Batch<Item> {
  readonly items: Item[] = [];
  #size: number;
  #count = 0;
  #bytes = 0;
  #isRetry = false;
  #isPart = false;
  #isClosed = false;

  constructor(size: number) {
    this.#size = size;
  }

  get room(): number {
    return this.#isClosed || this.bytesLeft <= 0 ? 0 : this.#size - this.#count;
  }

  get bytesLeft(): number {
    return maxBatchBytes - this.#bytes;
  }

  /** Whether it is worth waiting for more. The parts of a failed batch, and retries, have waited already. */
  get wantsMore(): boolean {
    return this.room > 0 && !this.#isPart && !this.#isRetry;
  }

  /** Returns whether the item fits. Once one does not, none does, so none passes another. */
  add(item: Item, { body, cap, isRetry }: Candidate): boolean {
    const length = this.#count;
    const isAlike = isRetry === this.#isRetry && (cap !== undefined) === this.#isPart;
    this.#isClosed = this.room === 0 || (length > 0 && (!isAlike || length >= (cap ?? this.#size)));
    if (this.#isClosed) return false;
    this.items.push(item);
    this.#count++;
    this.#size = Math.min(this.#size, cap ?? this.#size);
    this.#bytes += typeof body === "string" ? byteLengthOf(body) : (body?.length ?? 0);
    this.#isRetry = isRetry;
    this.#isPart = cap !== undefined;
    return true;
  }

  /** The room that is left, for items that are kept apart from these. */
  rest<Other>(): Batch<Other> {
    const rest = new Batch<Other>(this.#size);
    [rest.#count, rest.#bytes, rest.#isRetry, rest.#isPart] = [this.#count, this.#bytes, this.#isRetry, this.#isPart];
    return rest;
  }
}

/** What a process remembers of messages that it has handed back. Another may handle them, so the oldest notes go. */
export class Notes<Key, Note> extends Map<Key, Note> {
  override set(key: Key, note: Note): this {
    if (super.set(key, note).size > maxNotes) this.delete(this.keys().next().value as Key);
    return this;
  }
}

const maxNotes = 100_000;
