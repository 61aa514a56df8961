import type { Deed } from "./journal.ts";
import type { AppName, Fate, LibraryName } from "./topology.ts";

export interface Named {
  readonly origin: string;
  readonly uid: string;
}

export interface Sent {
  readonly uid: string;
  readonly key: string;
  /** Its place in its key's order. A delayed message has none. */
  readonly seq: number | null;
  readonly fate: Fate;
  readonly sentAt: number;
  readonly library: LibraryName;
}

export interface DeadLetter extends Named {
  readonly reason: string;
  readonly outcome: "failed" | "unknown";
}

export interface AppHistory {
  readonly sent: readonly Sent[];
  /** In the order of writing. */
  readonly handled: readonly (Named & { readonly at: number; readonly library: LibraryName })[];
  readonly faults: readonly (Named & { readonly subscriber: string; readonly at: number })[];
  readonly deadLetters: readonly DeadLetter[];
  /** What misbehaving handlers wrote or published on the side, and took effect. */
  readonly asides: readonly { readonly uid: string }[];
  readonly deeds: readonly Deed[];
}

export type History = Readonly<Record<AppName, AppHistory>>;
