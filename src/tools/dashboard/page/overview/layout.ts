import type { Graph, Peer, Route } from "./graph.ts";

/*
 * Messages run from left to right. Peers stand in the even columns. A route takes a slot of its own in every column
 * that it crosses, so no line passes through a box or a label. One that closes a cycle is laid out in reverse.
 */

export interface Slot {
  readonly width: number;
  readonly height: number;
  /** The slots that lead to it, in the column before. */
  readonly before: Slot[];
  /** Its centre. */
  x: number;
  y: number;
  /** The width of its column. */
  span: number;
}

export interface Size {
  readonly width: number;
  readonly height: number;
}

export interface Track {
  readonly route: Route;
  readonly isReversed: boolean;
  /** From left to right: a peer, the label, any slots that it only passes through, and a peer. */
  readonly slots: readonly Slot[];
}

export interface Layout extends Size {
  readonly peers: ReadonlyMap<Peer, Slot>;
  readonly tracks: readonly Track[];
}

const gap = { x: 30, y: 18 };
const margin = 6;

export function layOut({ peers, routes }: Graph, sizeOf: (item: Peer | Route) => Size): Layout {
  const { ranks, reversed } = rank(routes);
  const columns: Slot[][] = [];
  const place = (column: number, size: Size): Slot => {
    const slot = { ...size, before: [], x: 0, y: 0, span: 0 };
    while (columns.length <= column) columns.push([]);
    columns[column]?.push(slot);
    return slot;
  };
  const columnOf = (name: string): number => 2 * (ranks.get(name) ?? 0);
  const placed = new Map(peers.map((peer) => [peer, place(columnOf(peer.name), sizeOf(peer))]));
  const slotsOf = (name: string): Slot[] => [...placed].flatMap(([peer, slot]) => (peer.name === name ? slot : []));
  const tracks = routes.toSorted(faultsLast).map((route) => {
    const isReversed = reversed.has(route);
    const [left, right] = isReversed ? [route.to, route.from] : [route.from, route.to];
    const between = Array.from({ length: columnOf(right) - columnOf(left) - 1 }, (_, index) =>
      place(columnOf(left) + 1 + index, index === 0 ? sizeOf(route) : { width: 0, height: 0 }),
    );
    const slots = [...slotsOf(left), ...between, ...slotsOf(right)];
    for (const [index, slot] of slots.entries()) slot.before.push(...slots.slice(Math.max(0, index - 1), index));
    return { route, isReversed, slots };
  });

  let right = margin - gap.x;
  for (const column of columns) {
    const width = Math.max(...column.map((slot) => slot.width));
    for (const slot of column) Object.assign(slot, { x: right + gap.x + width / 2, span: width });
    right += gap.x + width;
    stack(column);
  }
  const all = columns.flat();
  const top = Math.min(...all.map(({ y, height }) => y - height / 2)) - margin;
  for (const slot of all) slot.y -= top;
  const bottom = Math.max(...all.map(({ y, height }) => y + height / 2));
  return { peers: placed, tracks, width: right + margin, height: bottom + margin };
}

/** Puts each slot level with those that lead to it, as nearly as its neighbours allow. */
function stack(column: Slot[]): void {
  const wanted = ({ before }: Slot): number => before.reduce((sum, { y }) => sum + y / before.length, 0);
  let floor = Number.NEGATIVE_INFINITY;
  let drift = 0;
  for (const slot of column.toSorted((first, second) => wanted(first) - wanted(second))) {
    slot.y = Math.max(wanted(slot), floor + slot.height / 2);
    floor = slot.y + slot.height / 2 + gap.y;
    drift += (slot.y - wanted(slot)) / column.length;
  }
  for (const slot of column) slot.y -= drift;
}

/** Each peer's longest way from a source. Faults come last, so it is they that run backwards. */
function rank(routes: readonly Route[]): { ranks: Map<string, number>; reversed: Set<Route> } {
  const ranks = new Map<string, number>();
  const reversed = new Set<Route>();
  const next = new Map<string, string[]>();
  const reaches = (from: string, to: string, seen = new Set<string>()): boolean =>
    from === to || (!seen.has(from) && (next.get(from) ?? []).some((name) => reaches(name, to, seen.add(from))));
  const push = (name: string, least: number): void => {
    if ((ranks.get(name) ?? 0) >= least) return;
    ranks.set(name, least);
    for (const later of next.get(name) ?? []) push(later, least + 1);
  };
  for (const route of routes.toSorted(faultsLast)) {
    if (reaches(route.to, route.from)) reversed.add(route);
    const [left, right] = reversed.has(route) ? [route.to, route.from] : [route.from, route.to];
    next.set(left, [...(next.get(left) ?? []), right]);
    push(right, (ranks.get(left) ?? 0) + 1);
  }
  return { ranks, reversed };
}

function faultsLast(first: Route, second: Route): number {
  return Number(first.kind === "faults") - Number(second.kind === "faults");
}
