import { brand } from "../../contract/kinds.ts";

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
    .map((word) => ({ word, edits: lower.length > 3 && word.startsWith(lower) ? 1 : editsBetween(lower, word) }))
    .filter(({ word, edits }) => edits <= Math.max(1, word.replace(/^--/, "").length / 3))
    .sort((first, second) => first.edits - second.edits);
  return best === undefined ? "" : ` Did you mean ${best.word}?`;
}

/** Insertions, deletions, changes and swaps of neighbours. */
function editsBetween(typed: string, word: string): number {
  const known = word.toLowerCase();
  const table: number[][] = [];
  const at = (row: number, column: number): number => table[row]?.[column] ?? Number.POSITIVE_INFINITY;
  for (let row = 0; row <= typed.length; row++) {
    const cells = [row];
    table.push(cells);
    for (let column = 1; column <= known.length; column++) {
      const isSwap = typed[row - 1] === known[column - 2] && typed[row - 2] === known[column - 1];
      const changed = at(row - 1, column - 1) + (typed[row - 1] === known[column - 1] ? 0 : 1);
      const swapped = isSwap ? at(row - 2, column - 2) + 1 : changed;
      cells.push(Math.min(changed, swapped, at(row - 1, column) + 1, at(row, column - 1) + 1));
    }
  }
  return at(typed.length, known.length);
}
