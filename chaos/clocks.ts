import { closeSync, openSync, writeSync } from "node:fs";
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
    for (const name of target === everyone ? this.names : [target]) this.#offsets[part].set(name, ms);
    this.#write();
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
