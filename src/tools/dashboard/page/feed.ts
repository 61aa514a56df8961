import { get, reasonOf } from "./client.ts";
import { button, type Child, html } from "./kit/dom.ts";
import { note } from "./kit/parts.ts";
import { text, timeOf } from "./kit/text.ts";

/** An answer that took longer than this is asked for again only by hand. */
const slowMs = 2000;
const restFactor = 4;

/** Keeps the answer to one question fresh, at a bounded cost to the databases. */
export class Feed<Answer> {
  /** It is never the answer to an earlier question. */
  answer: Answer | undefined;
  readonly #onChange: () => void;
  #path = "";
  #signature = "";
  #latest = "";
  #error: string | undefined;
  #loading: AbortController | undefined;
  #endedAt = 0;
  #tookMs = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** The signature changes whenever the answer may have. */
  want(path: string, signature: string): void {
    const isNew = path !== this.#path;
    const isRested = this.#tookMs < slowMs && Date.now() >= this.#endedAt + this.#tookMs * restFactor;
    const isDue = signature !== this.#signature || this.#error !== undefined;
    this.#path = path;
    this.#latest = signature;
    if (isNew) [this.answer, this.#error] = [undefined, undefined];
    if (isNew || (isDue && isRested && this.#loading === undefined && !document.hidden)) void this.reload();
  }

  /** For a view that is left: its question is dropped. */
  stop(): void {
    this.#loading?.abort();
    this.#path = "";
  }

  async reload(): Promise<void> {
    if (this.#path === "") return;
    this.#loading?.abort();
    const loading = new AbortController();
    const startedAt = Date.now();
    this.#loading = loading;
    this.#signature = this.#latest;
    try {
      this.answer = await get<Answer>(this.#path, loading.signal);
      this.#error = undefined;
    } catch (error) {
      if (loading.signal.aborted) return;
      this.#error = reasonOf(error);
    }
    this.#loading = undefined;
    this.#endedAt = Date.now();
    this.#tookMs = this.#endedAt - startedAt;
    this.#onChange();
  }

  /** Says why there is no answer, or why it may be out of date. */
  remark(): Child {
    const again = button("reload", "Read again", () => this.reload(), { class: "link" });
    if (this.#error !== undefined) return html("p", { class: "note bad" }, text(this.#error), " ", again);
    const isSlow = this.#tookMs >= slowMs;
    if (this.answer === undefined || (isSlow && this.#loading !== undefined)) return note("Reading…");
    const isBehind = isSlow && this.#signature !== this.#latest;
    return isBehind ? note(`This is how it was at ${timeOf(new Date(this.#endedAt))}. `, again) : "";
  }
}
