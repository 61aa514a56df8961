import { now } from "../harness/statistics.ts";

/** How many a second `work` does. It resolves to the number that it did, which must be `count`. */
export async function rateOf(what: string, count: number, work: () => Promise<number>): Promise<number> {
  const startedAt = now();
  const done = await work();
  if (done !== count) throw new Error(`${done} of ${count} were ${what}.`);
  return count / ((now() - startedAt) / 1000);
}
