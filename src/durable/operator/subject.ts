import type { Codec } from "../../codec/codec.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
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

/** A cursor is the `seq` of a page's last row. */
export function seqOf(cursor: string | undefined): number | undefined {
  if (cursor === undefined) return undefined;
  if (/^\d{1,15}$/.test(cursor)) return Number(cursor);
  throw new WirepactError(argument.code, `The cursor ${quote(cursor)} is not one that list() gave.`);
}
