import { isCapped } from "../../../system/reading.ts";
import { figure, lowerBound, span } from "../../../system/words.ts";
import { html, show, svg } from "../kit/dom.ts";
import type { AppState, Sample, State } from "../protocol.ts";
import { rateLabel } from "./graph.ts";

type Measure = Exclude<keyof Sample, "at">;

const height = 104;
const edge = { left: 38, right: 6, top: 8, bottom: 20 };
/** The axis grows with the history. */
const windowsMs = [1, 2, 5, 10, 15].map((minutes) => minutes * 60_000);
const colours = 8;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

export function showChart(box: HTMLElement, { apps, at }: State, measure: Measure, title: string): void {
  const width = box.clientWidth;
  const samples = apps.flatMap(({ history }) => history);
  const oldest = samples.reduce((least, sample) => Math.min(least, sample.at), at);
  const windowMs = windowsMs.find((ms) => at - oldest <= ms) ?? Math.max(...windowsMs);
  const peak = samples.reduce((most, sample) => Math.max(most, sample[measure]), 0);
  const top = roundUp(peak);
  const x = (time: number): number => width - edge.right - ((at - time) / windowMs) * (width - edge.left - edge.right);
  const y = (value: number): number => height - edge.bottom - (value / top) * (height - edge.top - edge.bottom);

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: edge.left, x2: width - edge.right, y1: y(value), y2: y(value) }),
    svg("text", { x: edge.left - 7, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
  ]);
  const times = [
    svg("text", { x: edge.left, y: height - 4 }, `${span(windowMs).replace(" 0s", "")} ago`),
    svg("text", { x: width - edge.right, y: height - 4, "text-anchor": "end" }, "now"),
  ];
  const series = apps.flatMap(({ history, status }, index) => {
    const points = history
      .filter((sample) => sample.at >= at - windowMs)
      .map((sample) => ({ x: x(sample.at).toFixed(1), y: y(sample[measure]).toFixed(1) }));
    const [first, last] = [points[0], points.at(-1)];
    if (first === undefined || last === undefined) return [];
    const line = points.map((point) => `${point.x},${point.y}`).join(" ");
    return svg(
      "g",
      { class: `series colour-${index % colours}` },
      svg("title", {}, status.app),
      svg("polygon", { points: `${first.x},${y(0)} ${line} ${last.x},${y(0)}` }),
      svg("polyline", { points: line }),
      svg("circle", { cx: last.x, cy: last.y, r: 2.5 }),
    );
  });
  const label = `${title} of each app over ${span(windowMs)}. The highest is ${figure(Math.round(peak))}.`;
  show(box, svg("svg", { width, height, role: "img", "aria-label": label }, ...grid, ...times, ...series));
}

export function showLegend(list: HTMLElement, apps: readonly AppState[]): void {
  const items = apps.map(({ status, history, isStale }, index) => {
    const { waiting = 0, receivedPerSecond = 0 } = history.at(-1) ?? {};
    const figures = isStale
      ? "no answer"
      : `${lowerBound(waiting, isCapped(status))} · ${rateLabel(receivedPerSecond)}`;
    return html("li", { class: `colour-${index % colours}` }, status.app, html("span", {}, figures));
  });
  show(list, ...items);
}

/** The next round number whose half is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}
