import { WirepactError } from "../contract/errors.ts";
import { pause } from "../flow/waiting.ts";

/** One check of a conformance suite. Hand `name` and `run` to any test runner. */
export interface Scenario {
  readonly name: string;
  run(): Promise<void>;
}

/** Polls until the condition gives a truthy value, and resolves to that value. */
export async function until<T>(
  condition: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<Exclude<T, false | null | undefined>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value as Exclude<T, false | null | undefined>;
    if (performance.now() > deadline) {
      throw new WirepactError("timeout", `This condition did not come true within ${timeoutMs} ms: ${condition}`);
    }
    await pause(10);
  }
}

/** Makes a scenario of each named play. `stage` sets one up, plays it and clears up. */
export function scenariosOf<Play>(
  plays: Readonly<Record<string, Play>>,
  stage: (play: Play) => Promise<void>,
  topic?: string,
): Scenario[] {
  return Object.entries(plays).map(([name, play]) => ({
    name: topic ? `${topic}: ${name}` : name,
    run: () => stage(play),
  }));
}
