import { availableParallelism, cpus, totalmem } from "node:os";
import type { Options, Strain } from "./options.ts";
import type { Finding, Measurement, Terms } from "./row.ts";
import { median } from "./statistics.ts";
import type { Item, Suite } from "./suites.ts";
import { commit, versionsOf } from "./versions.ts";

/** One line of `--json` and of `--save`. */
export interface Result extends Terms {
  readonly row: string;
  /** The name by which `--only` runs it. */
  readonly item: string;
  readonly suite: Suite;
  readonly ours: number;
  readonly peer: number | undefined;
  /** Above 1, Wirepact is better. */
  readonly ratio: number | undefined;
  /** `undefined` where there is neither a target nor a limit. */
  readonly met: boolean | undefined;
  /** What `--size` asked for. */
  readonly orderBytes: number | undefined;
  /** What `--slow-flush` and `--old-snapshot` asked for. */
  readonly strain: Strain | undefined;
  readonly runs: number;
  readonly quick: boolean;
  /** Each side's medians. */
  readonly details: { readonly ours: Measurement; readonly peer: Measurement | undefined };
  /** Each run's figure, in order. */
  readonly samples: { readonly ours: number[]; readonly peer: number[] };
  readonly commit: string;
  readonly machine: string;
  readonly versions: readonly string[];
}

/** Folds the runs of one item into a result for each of its rows. */
export function resultsOf(item: Item, runs: readonly Finding[][], options: Options): Result[] {
  const { orderBytes, strain, quick } = options;
  const versions = versionsOf(item.plan.servers ?? []);
  return (runs[0] ?? []).map((first) => {
    const { row, work, unit, lowerIsBetter, limit, peerName, batched, note, unequal, target: own } = first;
    const findings = runs.flat().filter((finding) => finding.row === row);
    const [ourRuns, peerRuns] = [findings.map(({ ours }) => ours), findings.flatMap(({ peer }) => peer ?? [])];
    const ours = mediansOf(ourRuns);
    const peer = peerRuns.length > 0 ? mediansOf(peerRuns) : undefined;
    const ratio = peer && rounded(lowerIsBetter ? peer.value / ours.value : ours.value / peer.value);
    // A target above 1 holds only under the row's own conditions. Otherwise the target is to be no slower.
    const target = own !== undefined && (strain || orderBytes) ? Math.min(own, 1) : own;
    const isWithinLimit = limit === undefined ? undefined : ours.value <= limit;
    return {
      row,
      item: item.name,
      suite: item.suite,
      ours: ours.value,
      peer: peer?.value,
      peerName,
      ratio,
      target,
      limit,
      met: ratio === undefined || target === undefined ? isWithinLimit : ratio >= target,
      unit,
      lowerIsBetter,
      batched,
      orderBytes,
      strain,
      runs: runs.length,
      quick,
      details: { ours, peer },
      samples: { ours: valuesOf(ourRuns), peer: valuesOf(peerRuns) },
      work,
      note,
      unequal,
      commit,
      machine: machine(),
      versions,
    };
  });
}

function machine(): string {
  const model = cpus()[0]?.model ?? "unknown";
  const cores = `${availableParallelism()} ${process.arch} cores${model === "unknown" ? "" : ` (${model})`}`;
  return `${cores}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${process.platform}`;
}

function valuesOf(runs: readonly Measurement[]): number[] {
  return runs.map(({ value }) => rounded(value));
}

function mediansOf(runs: readonly Measurement[]): Measurement {
  const medianOf = (figure: string): number => rounded(median(runs.flatMap((run) => run[figure] ?? [])));
  const figures = Object.keys(runs[0] ?? {}).map((figure) => [figure, medianOf(figure)]);
  return { value: medianOf("value"), ...Object.fromEntries(figures) };
}

function rounded(value: number): number {
  return value >= 1000 ? Math.round(value) : Number(value.toPrecision(4));
}
