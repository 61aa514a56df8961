import { check } from "./checker.ts";
import { Injector } from "./injector.ts";
import type { Options } from "./options.ts";
import { type Kill, recoveriesMs } from "./recovery.ts";
import { certainFaults } from "./schedule.ts";
import { soak } from "./soak.ts";
import type { System } from "./system.ts";
import { violationKinds } from "./violations.ts";

/** How many violations of one kind are printed. */
const examples = 10;

/** Runs the load and the faults, prints what went wrong, and resolves to the figures of the last line. */
export async function run(system: System, options: Options): Promise<{ readonly passed: boolean }> {
  await system.start();
  const startedAt = performance.now();
  const elapsed = (): number => Math.round((performance.now() - startedAt) / 1000);
  const injector = new Injector(system, options);
  const faults = (): number => Object.values(injector.counts).reduce((total, count) => total + count, 0);
  const trends = options.soak ? await soak(system, options.seconds) : [];
  if (!options.soak) await injector.run(() => console.log(`${elapsed()} s: ${faults()} faults`));
  const seconds = elapsed();
  const drained = await system.drain();

  const { gaps } = system;
  const upsets = { gaps, steps: injector.steps };
  const history = await system.history();
  const { committed, violations, ...findings } = check(history, options.store, upsets, await system.jobs());
  const unstruck = options.soak
    ? []
    : certainFaults(options.nodes).filter((kind) => !(kind in injector.counts) && !options.skip.includes(kind));
  const unmet = Object.keys(findings.jobs).filter((name) => findings.jobs[name] === 0);
  const untried = [...findings.untried, ...unmet, ...unstruck];
  const recoveries = (kills: readonly Kill[]): number[] => recoveriesMs(history, kills);
  const [lone, overlapped] = [recoveries(injector.loneKills), recoveries(injector.overlappedKills)];
  const growing = trends.filter(({ isLevel }) => !isLevel).map(({ of, figure }) => `${figure} of ${of}`);
  const problems = [
    ...violationKinds.flatMap((kind) => violations[kind].slice(0, examples)),
    ...untried.map((name) => `The run never tried "${name}".`),
    ...system.crashes,
    ...[system.infrastructure.cluster?.problem ?? []].flat(),
    ...growing.map((name) => `The ${name} did not level off.`),
    ...(drained ? [] : ["The system did not drain."]),
    ...(committed > 0 ? [] : ["Nothing was committed."]),
  ];
  if (options.soak) console.table(trends);
  else console.log(`Recoveries in ms: ${lone.join(", ")} alone; ${overlapped.join(", ")} among other faults`);
  for (const problem of problems) console.log(problem);

  const figures = {
    ...options,
    seconds,
    committed,
    faults: faults(),
    ...Object.fromEntries(violationKinds.map((kind) => [kind, violations[kind].length])),
    slowestRecoveryMs: lone.length > 0 ? Math.max(...lone) : null,
    slowestOverlappedRecoveryMs: overlapped.length > 0 ? Math.max(...overlapped) : null,
    ...findings,
    untried,
    faultsByKind: injector.counts,
    restores: gaps.map(({ app, charges, sent }) => ({ app, lacked: charges.size, undone: sent.length })),
    crashes: system.crashes.length,
    drained,
    ...(options.soak && { growing }),
  };
  return { ...figures, passed: problems.length === 0 };
}
