import { brand } from "../../contract/kinds.ts";
import { editsBetween } from "../../contract/nearest-name.ts";

export const exitCodes = { done: 0, failed: 1, usage: 2, noMatch: 3, needsAttention: 4 } as const;

/** Ends a command with a message and an exit code. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(kind: keyof typeof exitCodes, message: string) {
    super(message);
    this.exitCode = exitCodes[kind];
  }
}

export const isFailure = brand("Failure", Failure);

/** " Did you mean …?" if one of the words is close to the typed one, or else nothing. */
export function suggestion(typed: string, words: readonly string[]): string {
  const lower = typed.toLowerCase().slice(0, 200);
  const [best] = words
    .map((word) => ({
      word,
      edits: lower.length > 3 && word.startsWith(lower) ? 1 : editsBetween(lower, word.toLowerCase()),
    }))
    .filter(({ word, edits }) => edits <= Math.max(1, word.replace(/^--/, "").length / 3))
    .sort((first, second) => first.edits - second.edits);
  return best === undefined ? "" : ` Did you mean ${best.word}?`;
}
