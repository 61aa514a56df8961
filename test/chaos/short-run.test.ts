import { execFile } from "node:child_process";
import { expect, test } from "vitest";

// Faults on one replica take turns. This seed gives each its own, and a short freeze, so the one storm is soon over.
const seed = 20_503;

test.concurrent.for([
  ["sqlite", 1, 6],
  ["postgres", 5, 10],
])(
  "a short seed on %s loses, repeats and reorders nothing",
  { timeout: 420_000 },
  async ([store, libraries, misdeeds]) => {
    const args = `--import tsx chaos/main.ts --store ${store} --seed ${seed} --seconds 1 --rate 20`.split(" ");
    const output = await new Promise((resolve) => execFile(process.execPath, args, (_, stdout) => resolve(stdout)));
    const result = JSON.parse(output.trim().split("\n").at(-1));
    expect(result, output).toMatchObject({
      lost: 0,
      ghosts: 0,
      duplicated: 0,
      reordered: 0,
      misjudged: 0,
      stalled: 0,
      exceeded: 0,
      passed: true,
    });
    expect(result.committed).toBeGreaterThan(0);
    expect(result.faultsByKind).toMatchObject({ kill: 3, freeze: 1, deploy: 1, block: 1, restore: 1 });
    expect(result.faultsByKind).toMatchObject({ noRemote: 1, noWorkers: 1, noGroup: 1, stepBack: 1, stepForward: 1 });
    expect(Object.values(result.libraries).filter(({ rows }) => rows > 0)).toHaveLength(libraries);
    expect(Object.values(result.misdeeds).filter((count) => count > 0)).toHaveLength(misdeeds);
  },
);
