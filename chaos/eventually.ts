import { setTimeout as sleep } from "node:timers/promises";

/** How long the run waits for something that shows no progress. */
export const patienceMs = 60_000;

/** A look that fails, as on a connection from before a restart, counts as a no. */
export async function eventually(look: () => Promise<boolean>, withinMs = patienceMs): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  while (performance.now() < deadline) {
    await sleep(250);
    if (await look().catch(() => false)) return true;
  }
  return false;
}

/** Like `eventually`, but a slow machine gets more time, for as long as what remains shrinks. */
export async function whileShrinking(remaining: () => Promise<number>, look: () => Promise<boolean>): Promise<boolean> {
  const measure = (): Promise<number> => remaining().catch(() => Number.POSITIVE_INFINITY);
  for (let before = await measure(); !(await eventually(look)); ) {
    const now = await measure();
    if (now >= before) return false;
    before = now;
  }
  return true;
}
