import { isCapped, waitingIn } from "../../../system/reading.ts";
import { counted, figure, lowerBound } from "../../../system/words.ts";
import { eventLabel, isFault } from "../kit/text.ts";
import type { AppState } from "../protocol.ts";

export interface Peer {
  readonly name: string;
  /** `unseen` is an app whose database is not open, or not answering. */
  readonly health: "up" | "down" | "unseen";
  readonly state: string;
  readonly backlog: string;
  readonly deadLetters: number;
  /** What it publishes to its own groups. */
  readonly ownEvents: readonly string[];
}

export interface Route {
  readonly from: string;
  readonly to: string;
  readonly events: readonly string[];
  /** `owed` means that the other app subscribes, and nothing shows whether this one publishes. */
  readonly kind: "flowing" | "idle" | "held" | "owed" | "faults";
  readonly note: string;
}

export interface Graph {
  readonly peers: readonly Peer[];
  readonly routes: readonly Route[];
}

export function rateLabel(perSecond: number): string {
  return `${figure(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond))}/s`;
}

/** A store knows who subscribes, but not what its own app publishes. That is learned from what the others receive. */
export function graphOf(apps: readonly AppState[]): Graph {
  const named = (name: string): AppState[] => apps.filter(({ status }) => status.app === name);
  const mentioned = apps.flatMap(({ status, flows }) => [
    status.app,
    ...status.destinations.map(({ destination }) => destination),
    ...flows.map(({ origin }) => origin),
  ]);
  const names = [...new Set(mentioned)].sort();
  const routes = names.flatMap((from) =>
    names.flatMap((to) => (from === to ? [] : (routeOf(from, to, named(from), named(to)) ?? []))),
  );
  return { peers: names.map((name) => peerOf(name, named(name), routes)), routes };
}

function routeOf(from: string, to: string, senders: AppState[], receivers: AppState[]): Route | undefined {
  const flows = receivers.flatMap((app) => app.flows.filter(({ origin }) => origin === from));
  const lanes = senders.flatMap(({ status }) => status.destinations.filter(({ destination }) => destination === to));
  const waiting = sum(lanes.map((lane) => lane.waiting));
  if (flows.length === 0 && waiting === 0 && (lanes.length === 0 || receivers.length > 0)) return undefined;
  const known = flows.length > 0 ? flows.map(({ event }) => event) : lanes.flatMap((lane) => lane.events);
  const route = { from, to, events: [...new Set(known)].map(eventLabel).sort() };
  const perSecond = receivers.some(({ isStale }) => isStale) ? 0 : sum(flows.map((flow) => flow.perSecond));
  const count = lowerBound(
    waiting,
    lanes.some((lane) => lane.isCapped),
  );
  if (lanes.some(({ heldBecause }) => heldBecause !== undefined)) {
    return { ...route, kind: "held", note: `${count} held` };
  }
  const queued = waiting > 0 ? [`${count} waiting`] : [];
  if (flows.length === 0) return { ...route, kind: "owed", note: queued[0] ?? "subscribes" };
  const note = [...(perSecond > 0 ? [rateLabel(perSecond)] : []), ...queued].join(", ") || "idle";
  if (known.every(isFault)) return { ...route, kind: "faults", note };
  return { ...route, kind: perSecond > 0 ? "flowing" : "idle", note };
}

function peerOf(name: string, apps: AppState[], routes: readonly Route[]): Peer {
  const own = apps.flatMap(({ flows }) => flows.flatMap(({ origin, event }) => (origin === name ? event : [])));
  const waiting = sum(apps.map(({ status }) => waitingIn(status)));
  const peer = {
    name,
    backlog:
      apps.length === 0
        ? ""
        : `${lowerBound(
            waiting,
            apps.some(({ status }) => isCapped(status)),
          )} waiting`,
    deadLetters: sum(apps.map(({ status }) => status.deadLetters)),
    ownEvents: [...new Set(own)].map(eventLabel).sort(),
  };
  const isUnreachable = routes.some(({ to, kind }) => to === name && kind === "held");
  const seen = apps.filter(({ isStale }) => !isStale);
  const instances = sum(seen.map(({ status }) => status.instances));
  if (seen.length > 0 && instances === 0) return { ...peer, health: "down", state: "down" };
  if (isUnreachable) return { ...peer, health: "down", state: "unreachable" };
  if (seen.length > 0) return { ...peer, health: "up", state: counted(instances, "instance") };
  return { ...peer, health: "unseen", state: apps.length > 0 ? "database away" : "not watched" };
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
