import { appendFileSync, readFileSync } from "node:fs";

/** A fault that only the process it struck can tell of. */
export type Blow = "block" | "skew" | "stepBack" | "stepForward";

export function witness(path: string, blow: Blow): void {
  appendFileSync(path, `${blow}\n`);
}

export function timesWitnessed(path: string, blow: Blow): number {
  const lines = readFileSync(path, { encoding: "utf8", flag: "a+" }).split("\n");
  return lines.filter((line) => line === blow).length;
}
