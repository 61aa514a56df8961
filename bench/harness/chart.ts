import { isMet, type Printed, ratioIn, targetIn } from "./page.ts";
import { formatFigure } from "./report.ts";

interface Section {
  readonly title: string;
  readonly rows: readonly Printed[];
}

const width = 820;
const plot = { left: 230, right: 660, top: 62 };
const lineHeight = 20;

// It paints its own background, so it stays legible on a page whose theme is not the system's.
const style = `
  text { font: 12px system-ui, sans-serif; fill: #1f2328 }
  .title { font-weight: bold }
  .page { fill: #ffffff } .grid { fill: #d8dee4 } .even { fill: #6e7781 } .target { fill: #1f2328 }
  .met { fill: #3d8fe0 } .missed { fill: #e07020 }
  @media (prefers-color-scheme: dark) {
    text { fill: #e6edf3 }
    .page { fill: #0d1117 } .grid { fill: #30363d } .even { fill: #9198a1 } .target { fill: #e6edf3 }
  }`;

/** For each row with a ratio and a target, a bar from 1x to the ratio and a tick at the target, on a log scale. */
export function chartOf(all: readonly Section[]): string {
  const sections = all
    .map(({ title, rows }) => ({ title, rows: rows.filter((row) => ratioIn(row) && targetIn(row)) }))
    .filter(({ rows }) => rows.length > 0);
  const values = sections.flatMap(({ rows }) => rows.flatMap((row) => [ratioIn(row) ?? 1, targetIn(row) ?? 1]));
  const least = Math.floor(Math.log2(Math.min(0.5, ...values)));
  const most = Math.ceil(Math.log2(Math.max(2, ...values)));
  const xOf = (ratio: number): number =>
    Math.round(plot.left + ((Math.log2(ratio) - least) / (most - least)) * (plot.right - plot.left));

  function rowAt(y: number, row: Printed): string[] {
    const [ratio = 1, target = 1] = [ratioIn(row), targetIn(row)];
    const verdict = isMet(row) ? "met" : "missed";
    return [
      text(plot.left - 10, y + 14, row.label, 'text-anchor="end"'),
      box(verdict, Math.min(xOf(1), xOf(ratio)), y + 4, Math.max(2, Math.abs(xOf(ratio) - xOf(1))), 12),
      box("target", xOf(target) - 1, y + 2, 3, 16),
      text(plot.right + 12, y + 14, `${formatFigure(ratio)}x (${target}x ${verdict})`),
    ];
  }

  const lines = sections.flatMap(({ title, rows }) => [
    (y: number) => [text(12, y + 15, title, 'class="title"')],
    ...rows.map((row) => (y: number) => rowAt(y, row)),
  ]);
  const plotHeight = lines.length * lineHeight + 6;
  const height = plot.top + plotHeight + 26;
  const grid = Array.from({ length: most - least + 1 }, (_, step) => 2 ** (least + step)).flatMap((ratio) => [
    box(ratio === 1 ? "even" : "grid", xOf(ratio), plot.top, 1, plotHeight),
    ...[plot.top - 6, height - 11].map((y) =>
      text(xOf(ratio), y, ratio < 1 ? `1/${1 / ratio}` : `${ratio}x`, 'text-anchor="middle"'),
    ),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    "<title>Wirepact's ratio and target in each row</title>",
    `<style>${style}\n</style>`,
    box("page", 0, 0, width, height),
    text(12, 24, "Wirepact against the other side: above 1x is better", 'class="title"'),
    ...[box("met", 480, 14, 20, 12), text(506, 24, "target met")],
    ...[box("missed", 595, 14, 20, 12), text(621, 24, "target missed")],
    ...[box("target", 730, 12, 3, 16), text(740, 24, "target")],
    ...grid,
    ...lines.flatMap((draw, index) => draw(plot.top + index * lineHeight)),
    "</svg>\n",
  ].join("\n");
}

function box(kind: string, x: number, y: number, across: number, down: number): string {
  return `<rect class="${kind}" x="${x}" y="${y}" width="${across}" height="${down}"/>`;
}

function text(x: number, y: number, words: string, attributes = ""): string {
  return `<text x="${x}" y="${y}" ${attributes}>${words.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
}
