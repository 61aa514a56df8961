import { closeSync, openSync, writeSync } from "node:fs";
import type { Move } from "./jobs/job.ts";
import type { ClockAddress } from "./replica/protocol.ts";

/** The target of a fault that moves all the clocks together. */
export const everyone = "everyone";

/**
 * How far each clock of a run is from the machine's. Processes read that from a file whenever they ask the time, so
 * all that share a clock see a step at the same moment, even one that is frozen.
 */
export class Clocks {
  readonly names: readonly string[];
  readonly #path: string;
  readonly #file: number;
  readonly #moves: (Move & { readonly name: string })[] = [];
  readonly #offsets = { skew: new Map<string, number>(), step: new Map<string, number>() };

  constructor(path: string, names: readonly string[]) {
    this.names = names;
    this.#path = path;
    this.#file = openSync(path, "w");
    this.#write();
  }

  /** The first clock that has one of these names. */
  addressOf(...owners: string[]): ClockAddress {
    return { path: this.#path, index: this.names.findIndex((name) => [everyone, ...owners].includes(name)) };
  }

  /** A clock is off by its skew and its step together. */
  set(part: "skew" | "step", target: string, ms: number): void {
    const names = target === everyone ? this.names : [target];
    const changes = names.map((name) => ({ name, byMs: ms - (this.#offsets[part].get(name) ?? 0) }));
    for (const name of names) this.#offsets[part].set(name, ms);
    const from = Date.now();
    this.#write();
    this.#moves.push(...changes.map((change) => ({ ...change, from, to: Date.now() })));
  }

  movesOf(owner: string): Move[] {
    return this.#moves.filter(({ name }) => name === everyone || name === owner);
  }

  close(): void {
    closeSync(this.#file);
  }

  #write(): void {
    const { skew, step } = this.#offsets;
    const offsets = Int32Array.from(this.names, (name) => (skew.get(name) ?? 0) + (step.get(name) ?? 0));
    writeSync(this.#file, offsets, 0, offsets.byteLength, 0);
  }
}
