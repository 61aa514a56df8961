// The tables of docs/benchmarks.md are the record of what was published, so they are read back as well as written.
import { header, isText, verdictOf } from "./report.ts";

/** A row as the page has it. */
export interface Printed {
  /** Wirepact's cells, then the other side's, under `header`. */
  readonly lines: readonly (readonly string[])[];
  readonly commit: string;
  /** How it was run, and on what. */
  readonly conditions: string;
}

const columns = [...header, "Commit"];
const [ratioColumn, targetColumn] = [header.indexOf("Ratio"), header.indexOf("Target")];

const cellOf = ({ lines }: Printed, column: number): string => lines[0]?.[column] ?? "";
const multipleIn = (cell: string): number | undefined =>
  /^[\d.,]+x/.test(cell) ? Number.parseFloat(cell.replaceAll(",", "")) : undefined;

export const labelIn = (row: Printed): string => cellOf(row, 0);
export const ratioIn = (row: Printed): number | undefined => multipleIn(cellOf(row, ratioColumn));
export const targetIn = (row: Printed): number | undefined => multipleIn(cellOf(row, targetColumn));
export const isJudged = (row: Printed): boolean => cellOf(row, targetColumn) !== "-";
export const isMet = (row: Printed): boolean => cellOf(row, targetColumn).endsWith(" met");

/** Judges a row's figure by a target that has changed since it was measured. */
export function withTarget(row: Printed, target: number | undefined): Printed {
  const [ratio, [ours = [], ...others]] = [ratioIn(row), row.lines];
  if (ratio === undefined || target === undefined || target === targetIn(row)) return row;
  return { ...row, lines: [ours.with(targetColumn, verdictOf({ target, met: ratio >= target })), ...others] };
}

/** A table, and a list that gives each commit's conditions. A commit that was run in several ways gets numbers. */
export function printRows(rows: readonly Printed[]): string[] {
  const sourceOf = ({ commit, conditions }: Printed): string => {
    const ways = [...new Set(rows.filter((row) => row.commit === commit).map((row) => row.conditions))];
    return `\`${commit}\`${ways.length > 1 ? ` (${ways.indexOf(conditions) + 1})` : ""}`;
  };
  const lines = [
    columns,
    columns.map((_, column) => (isText(column) || column === header.length ? "---" : "---:")),
    ...rows.flatMap((row) => row.lines.map((cells, side) => [...cells, side === 0 ? sourceOf(row) : ""])),
  ];
  return [
    lines.map((cells) => `| ${cells.join(" | ").replace(/\bmissed\b/, "**missed**")} |`).join("\n"),
    [...new Set(rows.map((row) => `- ${sourceOf(row)}: ${row.conditions}`))].join("\n"),
  ];
}

/** Reads what `printRows` wrote. It throws where it would lose a figure or its source. */
export function readRows(section: string): Printed[] {
  const notes = section.matchAll(/^- (`.+?): (.+(?:\n {2}.+)*)/gm);
  const conditionsOf = new Map([...notes].map(([, source, conditions]) => [source, conditions]));
  const rows: (Printed & { lines: string[][] })[] = [];
  for (const line of (section.match(/^\|.*/gm) ?? []).slice(2)) {
    const cells = line
      .replaceAll("**", "")
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim());
    const source = cells.pop();
    const [commit, conditions, last] = [source?.split("`")[1], conditionsOf.get(source), rows.at(-1)];
    const isWhole = cells.length === header.length;
    if (isWhole && cells[0] === "" && last) last.lines.push(cells);
    else if (isWhole && commit && conditions) rows.push({ lines: [cells], commit, conditions });
    else {
      throw new Error(
        `Nothing was published. Give this line of docs/benchmarks.md ${columns.length} cells, the last a commit that is listed under its table: ${line}`,
      );
    }
  }
  return rows;
}
