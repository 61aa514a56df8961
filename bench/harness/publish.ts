import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { chartOf } from "./chart.ts";
import { isJudged, isMet, type Printed, printedOf, printRows, readRows, withTerms } from "./page.ts";
import { machineOf, nameOf, runsOf } from "./report.ts";
import type { Result } from "./result.ts";
import { type Item, type Suite, suites } from "./suites.ts";

const page = new URL("../../docs/reference/benchmarks.md", import.meta.url);
const figures = /(?<=^## Figures\n)[\s\S]*?(?=^## )/m;
const titles: Record<Suite, string> = { targets: "Targets", growth: "Growth", width: "Width" };

export function save(file: string, results: readonly Result[]): void {
  appendFileSync(file, results.map((result) => `${JSON.stringify(result)}\n`).join(""));
}

/** Puts what `save` wrote on the page, keeps the page's other rows, and draws the chart of them all. */
export function publish(file: string, items: readonly Item[]): void {
  const results = read(file).filter(({ item }) => items.some(({ name }) => name === item));
  if (results.length === 0) throw new Error(`${file} holds no result of any row. Make it with --save.`);
  const text = readFileSync(page, "utf8");
  const section = figures.exec(text)?.[0];
  if (section === undefined) throw new Error('docs/reference/benchmarks.md has no "## Figures" section to update.');

  const kept = section.split(/^### /m).flatMap(readRows);
  const latest = new Map([...kept, ...allPrinted(results)].map((row) => [nameIn(row), row]));
  const rowsOf = ({ name, plan }: Item): Printed[] =>
    [...latest.values()]
      .filter((row) => ownerOf(row, items)?.name === name)
      .map((row) => (nameIn(row) === name && "work" in plan ? withTerms(row, plan) : row));
  const sections = suites.map((suite) => {
    const own = items.filter((item) => item.suite === suite);
    if (suite === "targets") own.sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
    const absent = own.filter((item) => rowsOf(item).length === 0).map(({ name }) => name);
    return { title: titles[suite], rows: own.flatMap(rowsOf), absent };
  });
  const paragraphs = [
    "![Each row's ratio beside its target. The tables below hold the same figures.](benchmarks.svg)",
    ...sections.flatMap(({ title, rows, absent }) => [
      `### ${title}`,
      ...(rows.length > 0 ? [scoreOf(rows), ...printRows(rows)] : []),
      ...(absent.length > 0 ? [`Not measured: ${absent.map((name) => `\`${name}\``).join(", ")}.`] : []),
    ]),
  ];
  writeFileSync(new URL("benchmarks.svg", page), chartOf(sections));
  writeFileSync(
    page,
    text.replace(figures, () => `\n${paragraphs.join("\n\n")}\n\n`),
  );
  const absent = sections.flatMap((section) => section.absent);
  const gone = kept.filter((row) => !ownerOf(row, items)).map(nameIn);
  console.error(
    `Updated ${results.length} rows in docs/reference/benchmarks.md, and drew docs/reference/benchmarks.svg.`,
  );
  if (gone.length > 0) console.error(`Removed, since bench/ no longer has them: ${gone.join(",")}`);
  if (absent.length > 0) console.error(`Not measured: ${absent.join(",")}`);
}

/** Rows that were run alike share one statement of their conditions. */
function allPrinted(results: readonly Result[]): Printed[] {
  const wayOf = ({ commit, machine, runs, quick }: Result): string => JSON.stringify([commit, machine, runs, quick]);
  return results.map((result) => {
    const alike = results.filter((other) => wayOf(other) === wayOf(result));
    return printedOf(result, `${runsOf(alike)} ${machineOf(alike)}`);
  });
}

/** Durable work comes first. Then each transport's rows follow the one against its bare driver. */
function placeOf({ name }: Item): string {
  if (/^(mesh|pg|sqlite|workflow)-/.test(name)) return `0 ${name}`;
  return `1 ${name.endsWith("-bare") ? name.slice(0, -"-bare".length) : `${name} `}`;
}

function nameIn(row: Printed): string {
  return row.label.replace(" (batched)", "");
}

/** The item of the row's name, or else the study with the longest name that starts it. */
function ownerOf(row: Printed, items: readonly Item[]): Item | undefined {
  const [own = ""] = nameIn(row).split(", ");
  const owners = items.filter(({ name, plan }) => own === name || ("run" in plan && own.startsWith(`${name}-`)));
  return owners.sort((a, b) => b.name.length - a.name.length)[0];
}

/** A later line for a row replaces an earlier one. */
function read(file: string): Result[] {
  const latest = new Map<string, Result>();
  for (const [index, line] of readFileSync(file, "utf8").split("\n").entries()) {
    if (line.trim() === "") continue;
    const result = parse(line);
    if (!result?.item || !result.details || !result.commit)
      throw new Error(`Line ${index + 1} of ${file} is not one that --save wrote.`);
    latest.set(nameOf(result), result);
  }
  return [...latest.values()];
}

function parse(line: string): Result | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function scoreOf(rows: readonly Printed[]): string {
  return `Targets met: ${rows.filter(isMet).length} of ${rows.filter(isJudged).length}.`;
}
