import type { Codec } from "../../codec/codec.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Lane } from "../ports/rows.ts";

/** What an operator works on. It is asked for at each call, and throws while there is none. */
export interface Subject {
  readonly pipeline: Pipeline;
  readonly codecs: readonly Codec[];
  readonly lanes: readonly Lane[];
  /** Has this process's workers give up the rows that they claimed ahead for a group. */
  handBack(group: string): void;
  announce(): Promise<void>;
}

export const maxPage = 1000;
export const argument = { code: "invalid_argument" } as const;
