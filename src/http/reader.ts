export interface UnreadLimits {
  readonly maxBytes: number;
  readonly timeoutMs: number;
}

/** What a server's readers report to. */
export interface Ledger {
  readonly limits: UnreadLimits;
  refusalOf(reader: Reader, bytes: number): string | undefined;
  count(reader: Reader, change: number): void;
}

/** The way out to one reader. */
export interface Outlet {
  /** Frees all that is unread. */
  cutOff(): void;
  /** All that has gone out so far, where a write reports nothing until its end. */
  readonly sentBytes?: (() => number) | undefined;
  /** A stream's reader pauses by design, for as long as its own work takes. */
  readonly isStream?: boolean | undefined;
}

/** A reader with this much unread has no more of its calls started. */
const windowBytes = 16 * 1024 * 1024;
/** The system's buffers take the first bytes whether or not anyone reads. Only later progress shows a live reader. */
const firstBurstMs = 500;
/** Those buffers also make a slow reader's progress show in steps, which are seconds apart. */
const liveSilenceMs = 10_000;
/** Less than this between two sweeps may be pings alone. */
const leastProgressBytes = 256;
export const pausedStream = { freeBytes: 1024 * 1024, timeouts: 10 };

/** What one connection, or one stream, has been sent and has not read. */
export class Reader {
  readonly #unread: Ledger;
  readonly #outlet: Outlet;
  #bytes = 0;
  #heldMs = 0;
  #silentMs = 0;
  #sentBytes = 0;
  #isLive = false;
  #isClosed = false;
  #waiting: Set<() => void> | undefined;

  constructor(unread: Ledger, outlet: Outlet) {
    this.#unread = unread;
    this.#outlet = outlet;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get hasRoom(): boolean {
    return !this.#isClosed && this.#bytes < Math.min(windowBytes, this.#unread.limits.maxBytes / 4);
  }

  get isStalled(): boolean {
    return this.#silentMs >= (this.#isLive ? liveSilenceMs : firstBurstMs);
  }

  /** The greatest is cut off first. */
  get burden(): number {
    return this.#bytes * (this.#isLive && !this.isStalled ? 1 : firstBurstMs + this.#silentMs);
  }

  /** The error to send in place of a reply that there is no room for. */
  refusalOf(bytes: number): { readonly code: "unavailable"; readonly message: string } | undefined {
    const message = this.#isClosed ? undefined : this.#unread.refusalOf(this, bytes);
    return message === undefined ? undefined : { code: "unavailable", message };
  }

  /** It may cut off any reader, this one included. */
  add(bytes: number): void {
    if (this.#isClosed || bytes === 0) return;
    this.#bytes += bytes;
    this.#unread.count(this, bytes);
  }

  /** So many bytes have gone out, or are no longer held. */
  remove(bytes: number): void {
    if (this.#isClosed || bytes === 0) return;
    this.#bytes -= bytes;
    this.#unread.count(this, -bytes);
    this.progress();
    if (this.#bytes === 0) this.#heldMs = 0;
    const waiting = this.#waiting;
    if (waiting === undefined || !this.hasRoom) return;
    this.#waiting = undefined;
    for (const resume of waiting) resume();
  }

  /** Calls `resume` when there is room again, and never once it has closed. The result withdraws it. */
  onRoom(resume: () => void): () => void {
    this.#waiting ??= new Set();
    const waiting = this.#waiting.add(resume);
    return () => void waiting.delete(resume);
  }

  age(ms: number): void {
    this.#silentMs += ms;
    const sentBytes = this.#outlet.sentBytes?.() ?? 0;
    if (sentBytes - this.#sentBytes >= leastProgressBytes) this.progress();
    this.#sentBytes = sentBytes;
    this.#heldMs += ms;
  }

  hasOutstayed(timeoutMs: number): boolean {
    if (!this.#outlet.isStream) return this.#silentMs > timeoutMs;
    return this.#bytes > pausedStream.freeBytes && this.#silentMs > pausedStream.timeouts * timeoutMs;
  }

  cutOff(): void {
    if (this.#isClosed) return;
    this.#outlet.cutOff();
    this.close();
  }

  close(): void {
    this.#waiting = undefined;
    this.remove(this.#bytes);
    this.#isClosed = true;
  }

  /** The reader has taken something. */
  progress(): void {
    this.#silentMs = 0;
    this.#isLive ||= this.#heldMs >= firstBurstMs;
  }
}
