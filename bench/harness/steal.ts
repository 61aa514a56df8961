import { readFileSync } from "node:fs";
import type { Measurement } from "./row.ts";
import { now } from "./statistics.ts";

const maxStolenPercent = 2;
const maxTries = 3;

/** What repeats may still take. Each first try adds a fifth of its own time, which bounds a suite on a busy host. */
let allowanceMs = 60_000;

/** The machine's processor time so far, and how much of it a virtual machine's host has kept. Only Linux tells. */
function ticks(): { readonly all: number; readonly stolen: number } {
  if (process.platform !== "linux") return { all: 0, stolen: 0 };
  const counts = readFileSync("/proc/stat", "utf8").split(/\s+/, 9).slice(1).map(Number);
  return { all: counts.reduce((sum, count) => sum + count), stolen: counts[7] ?? 0 };
}

/** Repeats a run from which the host took the processors, and keeps the least disturbed, whatever its figures. */
export async function undisturbed(run: () => Promise<Measurement>): Promise<Measurement> {
  const tries: (Measurement & { readonly stolenPercent: number })[] = [];
  do {
    const [before, startedAt] = [ticks(), now()];
    const measurement = await run();
    const [after, tookMs] = [ticks(), now() - startedAt];
    allowanceMs += tries.length === 0 ? tookMs / 5 : -tookMs;
    tries.push({
      ...measurement,
      stolenPercent: (100 * (after.stolen - before.stolen)) / (after.all - before.all || 1),
    });
  } while (
    allowanceMs > 0 &&
    tries.length < maxTries &&
    tries.every(({ stolenPercent }) => stolenPercent > maxStolenPercent)
  );
  return tries.reduce((least, other) => (other.stolenPercent < least.stolenPercent ? other : least));
}
