import type { Result } from "./result.ts";
import type { Measurement } from "./row.ts";

export function formatFigure(value: number | undefined): string {
  if (value === undefined) return "-";
  return value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

/** A row's name, with whatever the command line changed. */
export function nameOf({ row, orderBytes, strain }: Result): string {
  const changes = [
    orderBytes && `${formatFigure(orderBytes)} B`,
    strain?.slowFlush && "1 ms flush",
    strain?.oldSnapshot && "old snapshot",
  ];
  return [row, ...changes.filter(Boolean)].join(", ");
}

export function labelOf(result: Result): string {
  return `${nameOf(result)}${result.batched ? " (batched)" : ""}`;
}

const header = ["Row", "Side", "Result", "Ratio", "Target", "p50 ms", "p99 ms", "Commits/message", "Peak MB"];
const isText = (column: number): boolean => column < 2;

export function textTable(results: readonly Result[]): string {
  const lines = [header, ...results.flatMap(linesOf)];
  const widths = header.map((_, column) => Math.max(...lines.map((cells) => cells[column]?.length ?? 0)));
  const pad = (cell: string, column: number): string =>
    cell[isText(column) ? "padEnd" : "padStart"](widths[column] ?? 0);
  const notes = results.map(({ row, work, note = "" }) => `${row}: ${work} ${note}`.trim());
  const table = lines.map((cells) => cells.map(pad).join("  "));
  return [...table, "", ...notes, "", runsOf(results), machineOf(results)].join("\n");
}

function linesOf(result: Result): string[][] {
  const { peerName = "", unit, details } = result;
  const cellsOf = (side: Measurement, verdict: string[]): string[] => [
    `${formatFigure(side.value)} ${unit}`,
    ...verdict,
    ...[side.p50Ms, side.p99Ms, side.commitsPerMessage, side.peakRssMb].map(formatFigure),
  ];
  const verdict = [ratioOf(result), verdictOf(result)];
  const ours = [labelOf(result), "Wirepact", ...cellsOf(details.ours, verdict)];
  return details.peer ? [ours, ["", peerName, ...cellsOf(details.peer, ["", ""])]] : [ours];
}

export function ratioOf({ ratio }: Result): string {
  return ratio === undefined ? "-" : `${formatFigure(ratio)}x`;
}

export function verdictOf({ target, limit, met }: Pick<Result, "target" | "limit" | "met">): string {
  if (met === undefined) return "-";
  return `${target === undefined ? `≤${limit}` : `${target}x`} ${met ? "met" : "missed"}`;
}

/** Says how often the rows were run, and names those that were run otherwise than most. */
export function runsOf(results: readonly Result[]): string {
  const kindOf = ({ runs, quick }: Result): string =>
    `${runs === 1 ? "One run" : `Medians of ${runs} runs`}${quick ? " with --quick, too short to quote" : ""}`;
  const kinds = [...new Set(results.map(kindOf))]
    .map((kind) => ({ kind, names: results.filter((result) => kindOf(result) === kind).map(nameOf) }))
    .sort((a, b) => b.names.length - a.names.length);
  return kinds.map(({ kind, names }, index) => (index === 0 ? `${kind}.` : `${kind}: ${names.join("; ")}.`)).join(" ");
}

export function machineOf(results: readonly Result[]): string {
  const machines = [...new Set(results.map(({ machine }) => machine))].join("; and on ");
  return `Measured on ${machines}, with ${[...new Set(results.flatMap(({ versions }) => versions))].join(", ")}.`;
}
