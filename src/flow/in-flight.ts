/**
 * A map whose entries come and go quickly. V8 links each table that a Map outgrows to the next, so once one is in the
 * old generation, every later entry outlives its minor collection. Starting a new Map now and then cuts that chain.
 */
export class InFlight<Key, Value> {
  #entries = new Map<Key, Value>();
  #deletions = 0;
  readonly #onEmpty: (() => void)[] = [];

  get size(): number {
    return this.#entries.size;
  }

  /** The key that has been here longest. */
  get oldest(): Key | undefined {
    return this.#entries.keys().next().value;
  }

  get(key: Key): Value | undefined {
    return this.#entries.get(key);
  }

  set(key: Key, value: Value): void {
    this.#entries.set(key, value);
  }

  delete(key: Key): void {
    this.#entries.delete(key);
    if (this.#onEmpty.length > 0 && this.size === 0) for (const resolve of this.#onEmpty.splice(0)) resolve();
    if (++this.#deletions < 1024 + 4 * this.#entries.size) return;
    this.#deletions = 0;
    this.#entries = new Map(this.#entries);
  }

  /** Resolves when it has no entries. */
  emptied(): Promise<void> {
    return this.size === 0 ? Promise.resolve() : new Promise((resolve) => this.#onEmpty.push(resolve));
  }

  /** A copy, so entries may be deleted while it is gone through. */
  values(): Value[] {
    return [...this.#entries.values()];
  }

  keys(): Key[] {
    return [...this.#entries.keys()];
  }
}
