import type { Options } from "./options.ts";
import { formatFigure } from "./report.ts";
import { type Result, resultsOf } from "./result.ts";
import type { Finding, Measurement, Row, Side } from "./row.ts";
import { undisturbed } from "./steal.ts";
import type { Item } from "./suites.ts";
import { type Setting, SharedServers, settingOf, withTrial } from "./trial.ts";

const measured = new Map<Side, Map<string, Measurement>>();

/** The sides alternate, so that a change in the machine's load falls on both. */
export async function measure(item: Item, options: Options, shared: SharedServers): Promise<Result[]> {
  const { name, suite, plan } = item;
  const setting = settingOf(plan, options);
  const count = options.runs ?? (suite === "targets" && !options.quick ? 3 : 1);
  const runs: Finding[][] = [];
  for (let run = 1; run <= count; run++) {
    // Outside the targets, rows with a side in common share its runs.
    const scope = `${suite === "targets" ? name : suite} ${run}`;
    const found = await ("run" in plan
      ? withTrial(setting, shared, plan.run)
      : bothSides(plan, (side) => runSide(side, scope, setting, shared, suite === "targets" && !options.quick)));
    const findings = found.map((finding) => ({ ...finding, row: [name, finding.row].filter(Boolean).join("-") }));
    for (const finding of findings) console.error(`${finding.row} ${run}/${count}: ${progressOf(finding)}`);
    runs.push(findings);
  }
  return resultsOf(item, runs, options);
}

/** Runs Wirepact's side alone. */
export async function profile({ plan }: Item, options: Options): Promise<void> {
  const shared = new SharedServers();
  await withTrial<unknown>(settingOf(plan, options), shared, "run" in plan ? plan.run : plan.ours).finally(() =>
    shared.stop(),
  );
}

async function bothSides(row: Row, run: (side: Side) => Promise<Measurement>): Promise<Finding[]> {
  return [{ ...row, row: "", ours: await run(row.ours), peer: await run(row.peer) }];
}

async function runSide(
  side: Side,
  scope: string,
  setting: Setting,
  shared: SharedServers,
  mayRepeat: boolean,
): Promise<Measurement> {
  const earlier = measured.get(side) ?? new Map<string, Measurement>();
  const key = JSON.stringify([scope, setting]);
  const run = (): Promise<Measurement> =>
    withTrial(setting, shared, async (trial) => {
      const figures = await side(trial);
      return { peakRssMb: await trial.peakRssMb(), ...figures };
    });
  const measurement = earlier.get(key) ?? (await (mayRepeat ? undisturbed(run) : run()));
  measured.set(side, earlier.set(key, measurement));
  return measurement;
}

function progressOf({ ours, peer, peerName, unit }: Finding): string {
  const own = `${formatFigure(ours.value)} ${unit}`;
  return peer ? `${own}, against ${formatFigure(peer.value)} (${peerName})` : own;
}
