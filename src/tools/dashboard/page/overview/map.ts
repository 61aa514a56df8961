import { cut, figure } from "../../../system/words.ts";
import { html, show, svg } from "../kit/dom.ts";
import type { AppState } from "../protocol.ts";
import { type Graph, graphOf, type Peer, type Route } from "./graph.ts";
import { layOut, type Size, type Slot, type Track } from "./layout.ts";

const lineHeight = 16;
const maxEvents = 3;
/** A picture wider than its box shrinks this far, and then scrolls. */
const minScale = 0.75;

export function showMap(box: HTMLElement, apps: readonly AppState[]): void {
  const graph = graphOf(apps);
  if (graph.peers.length === 0) {
    show(box, html("p", { class: "note" }, "No app has started on these databases yet."));
    return;
  }
  const { peers, tracks, width, height } = layOut(graph, sizeOf);
  // A long picture gets the page's whole width. It has about three fifths otherwise.
  box.classList.toggle("wide", width * minScale > 0.6 * (box.closest("main")?.clientWidth ?? 0));
  const scale = Math.max(minScale, Math.min(1.15, box.clientWidth / width));
  const frame = {
    viewBox: `0 0 ${width} ${height}`,
    width: Math.floor(width * scale),
    height: Math.ceil(height * scale),
  };
  const parts = [...tracks.map((track) => drawTrack(track, tracks)), ...[...peers].map((pair) => drawPeer(...pair))];
  show(box, svg("svg", { ...frame, role: "img", "aria-label": inWords(graph) }, ...parts));
}

function inWords({ peers, routes }: Graph): string {
  return [
    ...peers.map(({ name, state }) => `${name}: ${state}.`),
    ...routes.map(({ from, to, events, note }) => `${from} to ${to}, ${events.join(", ")}: ${note}.`),
  ].join(" ");
}

function eventLines(events: readonly string[]): string[] {
  const shown = events.slice(0, events.length > maxEvents ? maxEvents - 1 : maxEvents).map((event) => cut(event, 28));
  return shown.length < events.length ? [...shown, `${events.length - shown.length} more events`] : shown;
}

function sizeOf(item: Peer | Route): Size {
  const widest = (lines: string[]): number => Math.max(0, ...lines.map((line) => line.length)) * 6.4;
  if ("from" in item) {
    const lines = [...eventLines(item.events), item.note];
    return { width: Math.max(104, widest(lines) + 16), height: lines.length * lineHeight + 8 };
  }
  const own = eventLines(item.ownEvents);
  const width = Math.max(136, cut(item.name, 24).length * 8.6 + 44, widest(own) + 44);
  return { width, height: 56 + (own.length + (item.backlog ? 1 : 0) + (item.deadLetters > 0 ? 1 : 0)) * lineHeight };
}

function frameOf({ x, y, width, height }: Slot, rx: number): SVGElement {
  return svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });
}

function drawPeer({ name, health, state, backlog, deadLetters, ownEvents }: Peer, slot: Slot): SVGElement {
  const [left, top] = [slot.x - slot.width / 2 + 14, slot.y - slot.height / 2 + 24];
  const lines: [kind: string, text: string][] = [
    ["state", state],
    ["", backlog],
    ["dead", deadLetters > 0 ? `${figure(deadLetters)} dead` : ""],
    ...eventLines(ownEvents).map((event): [string, string] => ["", `↻ ${event}`]),
  ];
  return svg(
    "g",
    { class: `peer ${health}` },
    svg("title", {}, [name, ...ownEvents].join("\n")),
    frameOf(slot, 10),
    svg("circle", { cx: left + 4, cy: top - 5, r: 4 }),
    svg("text", { class: "name", x: left + 15, y: top }, cut(name, 24)),
    ...lines
      .filter(([, text]) => text !== "")
      .map(([kind, text], index) => svg("text", { class: kind, x: left, y: top + 19 + index * lineHeight }, text)),
  );
}

/** Where a track meets a peer. Those on one side of a peer are spread along it, in the order in which they come. */
function portOf(track: Track, tracks: readonly Track[], end: 0 | -1): { x: number; y: number } {
  const { x = 0, y = 0, width = 0, height = 0 } = track.slots.at(end) ?? {};
  const approach = ({ slots }: Track): number => slots.at(end === 0 ? 1 : -2)?.y ?? 0;
  const sharing = tracks.filter(({ slots }) => slots.at(end) === track.slots.at(end));
  const place = sharing.sort((first, second) => approach(first) - approach(second)).indexOf(track) + 1;
  return { x: x + (end === 0 ? width : -width) / 2, y: y + height * (place / (sharing.length + 1) - 0.5) };
}

function drawTrack(track: Track, tracks: readonly Track[]): SVGElement {
  const { route, isReversed, slots } = track;
  const [start, end] = [portOf(track, tracks, 0), portOf(track, tracks, -1)];
  const straights = [
    { x: start.x + 4, y: start.y, span: 8 },
    ...slots.slice(1, -1),
    { x: end.x - 4, y: end.y, span: 8 },
  ];
  // It bends only between columns.
  const path = straights
    .map(({ x, y, span }, index) => {
      const [before, left] = [straights[index - 1], x - span / 2];
      if (before === undefined) return `M${left},${y}h${span}`;
      const middle = (before.x + before.span / 2 + left) / 2;
      return `C${middle},${before.y} ${middle},${y} ${left},${y}h${span}`;
    })
    .join("");
  const tip = isReversed ? start : end;
  const back = isReversed ? 8 : -8;
  const label = slots[1] as Slot;
  const lines = [...eventLines(route.events), route.note];
  const texts = lines.map((line, index) => {
    const y = label.y + (index - (lines.length - 1) / 2) * lineHeight + 4;
    return svg("text", { class: index === lines.length - 1 ? "state" : "", x: label.x, y }, line);
  });
  return svg(
    "g",
    { class: `route ${route.kind}` },
    svg("title", {}, [`${route.from} → ${route.to}`, ...route.events].join("\n")),
    svg("path", { d: path }),
    svg("polygon", { points: `${tip.x},${tip.y} ${tip.x + back},${tip.y - 4.5} ${tip.x + back},${tip.y + 4.5}` }),
    frameOf(label, 7),
    ...texts,
  );
}
