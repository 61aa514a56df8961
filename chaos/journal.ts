import { appendFileSync, readFileSync } from "node:fs";
import type { LibraryName, Misdeed } from "./topology.ts";

/** A handler's own word that it misbehaved. It is kept in a file, which outlives both a rollback and a kill. */
export interface Deed {
  readonly misdeed: Misdeed;
  /** The message's, or for `batcher` and `contest` the aside's. */
  readonly uid: string;
  readonly library: LibraryName;
  /** A batcher's item is `offered`, and `done` once acknowledged. A call gives `accepted` or its error's code. */
  readonly answer: "done" | "offered" | "accepted" | (string & {});
}

export const writeDeed: (path: string, deed: Deed) => void = writeLine;
export const readDeeds: (path: string) => Deed[] = readLines;

export function writeLine(path: string, line: object): void {
  appendFileSync(path, `${JSON.stringify(line)}\n`);
}

export function readLines<Line>(path: string): Line[] {
  const lines = readFileSync(path, { encoding: "utf8", flag: "a+" }).split("\n");
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}
