// The tables of docs/reference/benchmarks.md are the record of what was published, so they are read back as well as written.
import { formatFigure, labelOf, ratioOf, verdictOf } from "./report.ts";
import type { Result } from "./result.ts";
import type { Terms } from "./row.ts";

const columns = {
  label: "Row",
  ours: "Wirepact",
  peer: "Other",
  peerName: "Other side",
  ratio: "Ratio",
  verdict: "Target",
  commits: "Commits",
  peerCommits: "Other's",
  unequal: "Unequal",
} as const;
type Column = keyof typeof columns;
const keys = Object.keys(columns) as Column[];
const textColumns: readonly Column[] = ["label", "peerName", "unequal"];

/** A row as the page has it, on one line. A cell with nothing to say is empty. */
export interface Printed extends Readonly<Record<Column, string>> {
  readonly commit: string;
  /** How it was run, and on what. */
  readonly conditions: string;
}

const multipleIn = (cell: string): number | undefined =>
  /^[\d.,]+x/.test(cell) ? Number.parseFloat(cell.replaceAll(",", "")) : undefined;

export const ratioIn = (row: Printed): number | undefined => multipleIn(row.ratio);
export const targetIn = (row: Printed): number | undefined => multipleIn(row.verdict);
export const isJudged = (row: Printed): boolean => /\d/.test(row.verdict);
export const isMet = (row: Printed): boolean => row.verdict.endsWith(" met");

export function printedOf(result: Result, conditions: string): Printed {
  const { ours, peer, peerName = "", unit, details, unequal = [], commit } = result;
  return {
    label: labelOf(result),
    ours: `${formatFigure(ours)} ${unit}`,
    peer: formatFigure(peer),
    peerName,
    ratio: ratioOf(result),
    verdict: verdictOf(result),
    commits: formatFigure(details.ours.commitsPerMessage),
    peerCommits: formatFigure(details.peer?.commitsPerMessage),
    unequal: unequal.join(", "),
    commit,
    conditions,
  };
}

/** Gives a kept figure today's terms, and judges it again if its target has changed. */
export function withTerms(row: Printed, { target, unequal = [] }: Terms): Printed {
  const ratio = ratioIn(row);
  const isAsJudged = ratio === undefined || target === undefined || target === targetIn(row);
  const verdict = isAsJudged ? row.verdict : verdictOf({ target, met: ratio >= target });
  return { ...row, verdict, unequal: unequal.join(", ") };
}

/** A table, and a list that gives each commit's conditions. A commit that was run in several ways gets numbers. */
export function printRows(rows: readonly Printed[]): string[] {
  const sourceOf = ({ commit, conditions }: Printed): string => {
    const ways = [...new Set(rows.filter((row) => row.commit === commit).map((row) => row.conditions))];
    return `\`${commit}\`${ways.length > 1 ? `(${ways.indexOf(conditions) + 1})` : ""}`;
  };
  const lines = [
    [...Object.values(columns), "Code"],
    [...keys.map((key) => (textColumns.includes(key) ? "---" : "---:")), "---"],
    ...rows.map((row) => [...keys.map((key) => (row[key] === "-" ? "" : row[key])), sourceOf(row)]),
  ];
  return [
    lines.map((cells) => `|${cells.join("|").replace(/\bmissed\b/, "**missed**")}|`).join("\n"),
    [...new Set(rows.map((row) => `- ${sourceOf(row)}: ${row.conditions}`))].join("\n"),
  ];
}

/** Reads what `printRows` wrote. It throws where it would lose a figure or its source. */
export function readRows(section: string): Printed[] {
  const notes = section.matchAll(/^- (`.+?): (.+(?:\n {2}.+)*)/gm);
  const conditionsOf = new Map([...notes].map(([, source, conditions]) => [source, conditions]));
  return (section.match(/^\|.*/gm) ?? []).slice(2).map((line) => {
    const cells = line
      .replaceAll("**", "")
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim());
    const source = cells.pop();
    const [commit, conditions] = [source?.split("`")[1], conditionsOf.get(source)];
    if (cells.length !== keys.length || !commit || !conditions) {
      throw new Error(
        `Nothing was published. Give this line of docs/reference/benchmarks.md ${keys.length + 1} cells, the last a commit that is listed under its table: ${line}`,
      );
    }
    const named = Object.fromEntries(keys.map((key, column) => [key, cells[column]])) as Record<Column, string>;
    return { ...named, commit, conditions };
  });
}
