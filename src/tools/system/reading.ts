import { isCopies } from "../../durable/ports/copies.ts";
import type { Capped, Hold, Sighting, Stage, Status } from "../../durable/ports/reports.ts";
import { scheduleName } from "./jobs.ts";
import { counted, figure, span } from "./words.ts";

// What the command and the dashboard's page both say about an app. The page loads this file, so it uses nothing of Node.

/** A waiting message or a dead letter, as plain JSON. */
export interface Shown {
  readonly app: string;
  readonly database: string;
  /** Only a dead letter has one. */
  readonly id?: string | undefined;
  readonly messageId: string;
  readonly state: Sighting["state"];
  readonly stage: Stage;
  /** The group or the destination. */
  readonly lane?: string | undefined;
  readonly origin: string;
  readonly event: string;
  readonly key?: string | undefined;
  readonly correlationId: string;
  readonly attempts: number;
  readonly reason?: string | undefined;
  /** The messages of the error's causes, a line each. */
  readonly cause?: string | undefined;
  readonly outcome?: "failed" | "unknown" | undefined;
  /** When it reached its stage, or died. */
  readonly since: string;
  readonly matchedIn?: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  readonly contentType: string;
  /** As the JSON codec writes it. */
  readonly data?: unknown;
  /** In place of `data`, for a body that does not decode. */
  readonly bodyBase64?: string | undefined;
}

/** Messages that failed in one place with one text, ids and numbers aside. */
export interface Cause extends Pick<Shown, "app" | "event" | "cause"> {
  readonly id: string;
  readonly place: string;
  readonly reason: string;
  readonly count: number;
  readonly oldest: string;
  readonly newest: string;
}

/** One place in an app where messages wait. */
export interface Queue extends Capped {
  readonly place: string;
  readonly waiting: number;
  readonly oldestAgeMs: number | undefined;
  /** What the group or the destination subscribes to. */
  readonly events: readonly string[];
  readonly note: string;
  readonly needsAttention: boolean;
}

/** A wait this long needs attention even when nothing is failing. */
const slowMs = 5 * 60_000;

export function placeOf({ stage, lane }: Pick<Shown, "stage" | "lane">): string {
  if (stage === "inbox" && lane === undefined) return "intake";
  return stage === "inbox" ? `group ${lane}` : stage === "delivery" ? `to ${lane}` : stage;
}

export function queuesOf(status: Status): Queue[] {
  return placesOf(status).map((queue) =>
    queue.isCapped ? { ...queue, note: [queue.note, "more not counted"].filter(Boolean).join(", ") } : queue,
  );
}

const atLeast = (count: Capped): string => (count.isCapped ? "at least " : "");

function placesOf({ outbox, unrouted, destinations, groups, holds }: Status): Queue[] {
  const isHeld = (lane: string, ...kinds: Hold["kind"][]): boolean =>
    holds.some((hold) => hold.lane === lane && kinds.includes(hold.kind));
  const counts = (named: Record<string, number>): string[] =>
    Object.entries(named).flatMap(([name, count]) => (count > 0 ? `${figure(count)} ${name}` : []));
  const { delayed, ...due } = outbox;
  return [
    {
      place: "outbox",
      ...due,
      events: [],
      note: counts({ delayed }).join(),
      needsAttention: holds.some(({ kind }) => kind === "no-worker"),
    },
    ...unrouted.map(({ event, ...backlog }) => ({
      ...{ place: `unrouted ${event}`, ...backlog, events: [] },
      ...{
        note: holds.some((hold) => hold.kind === "registry" && hold.event === event)
          ? "held for the registry"
          : "nobody subscribes",
        needsAttention: true,
      },
    })),
    ...destinations.map(({ destination: lane, heldBecause: _, ...backlog }) => {
      const needsAttention = isHeld(lane, "destination", "no-sender");
      return {
        place: placeOf({ stage: "delivery", lane }),
        ...backlog,
        note: needsAttention ? "held" : "",
        needsAttention,
      };
    }),
    ...groups.map(({ group, instances, running, retrying, blocked, ...backlog }) => ({
      ...{ place: placeOf({ stage: "inbox", lane: group }), ...backlog },
      note: [
        ...(isHeld(group, "paused") ? ["paused"] : []),
        ...(instances === 0 ? ["no live instance"] : []),
        ...(backlog.limits?.some(({ waiting }) => waiting > 0) ? ["at its limit"] : []),
        ...counts({ running, retrying, blocked }),
      ].join(", "),
      needsAttention:
        (instances === 0 && !isCopies(group)) || retrying > 0 || isHeld(group, "unhandled", "silent", "paused"),
    })),
  ];
}

export function waitingIn(status: Status): number {
  return queuesOf(status).reduce((sum, { waiting }) => sum + waiting, 0);
}

/** Whether some of what waits was not counted. */
export function isCapped(status: Status): boolean {
  return queuesOf(status).some((queue) => queue.isCapped);
}

/** What will not mend itself, or has not yet, a sentence each. */
export function concernsOf(status: Status): string[] {
  const { instances, groups, holds, deadLetters } = status;
  const backlog = ({ waiting, oldestAgeMs, ...cap }: Pick<Queue, "waiting" | "oldestAgeMs" | "isCapped">): string =>
    waiting === 0
      ? "nothing waiting"
      : `${atLeast(cap)}${figure(waiting)} waiting, the oldest for ${span(oldestAgeMs)}`;
  return [
    ...(instances === 0 ? ["No instance is running."] : []),
    ...groups
      .filter((group) => group.instances === 0 && instances > 0 && group.waiting === 0 && !isCopies(group.group))
      .map((group) => `Group ${group.group} has no live instance: ${backlog(group)}.`),
    ...groups
      .filter(({ retrying }) => retrying > 0)
      .map(({ group, retrying }) => `Group ${group} is retrying ${counted(retrying, "message")}.`),
    ...holds.filter((hold) => !isRoutine(hold)).map(sentenceOf),
    ...queuesOf(status)
      .filter(({ needsAttention, oldestAgeMs = 0 }) => !needsAttention && oldestAgeMs >= slowMs)
      .map((queue) => `Messages are slow (${queue.place}): ${backlog(queue)}.`),
    ...status.schedules
      .filter((schedule) => schedule.isFailing && schedule.instances > 0)
      .map(
        (each) =>
          `The last tick of ${scheduleName(each)} was not published. Mend its data function: ${each.lastFailure?.reason}`,
      ),
    ...(deadLetters > 0 ? [`${counted(deadLetters, "dead letter")}.`] : []),
  ];
}

/** These drops were asked for, or come of ordinary races, so they need no attention. */
export function isRoutine({ kind }: Pick<Hold, "kind">): boolean {
  return kind === "dropped" || kind === "second-start" || kind === "late-event";
}

/** A hold's cause and remedy, with its figures in the first sentence. */
export function sentenceOf({ kind, count, blockedKeys = 0, ageMs, cause, remedy, ...cap }: Hold): string {
  const extent =
    isRoutine({ kind }) || kind === "reused-id" || kind === "failed-copy" || kind === "unclaimed-event"
      ? `${figure(count)} dropped, the last ${span(ageMs)} ago`
      : `${atLeast(cap)}${figure(count)} waiting, ${kind === "paused" ? "paused" : "the oldest"} for ${span(ageMs)}`;
  const keys = blockedKeys > 0 ? `, with ${counted(blockedKeys, "key")} blocked` : "";
  return `${cause.replace(/\.(?= |$)/, `: ${extent}${keys}.`)} ${remedy}`;
}

/** Why a message is where it is, and what will move it. */
export function outlookOf({ state, stage, lane, key, outcome, reason }: Omit<Shown, "data" | "headers">): string {
  if (outcome === "unknown") return "It stays until it is replayed or discarded. It may already have taken effect.";
  if (state === "dead") return "It stays until it is replayed or discarded.";
  if (state === "blocked") return `It is behind an earlier message with the key ${JSON.stringify(key)}.`;
  if (state === "limited") return "It waits for room under its group's limit, and spends no attempt.";
  if (state === "running") return "A handler has it.";
  if (state === "delayed") return "It is not due yet.";
  if (stage === "delivery") return `It waits for ${lane} to take it.`;
  if (state === "retrying") return "It is retried by itself, and becomes a dead letter after its last attempt.";
  if (stage === "unrouted") return "It waits for its first subscriber, or for an instance to read the registry.";
  if (stage !== "inbox") return "It waits for a running instance to fan it out.";
  if (reason === undefined) return "It waits for a handler.";
  return "It has spent no attempt, and runs again by itself once what its reason names is over.";
}

/** A message's facts, in the order in which a person wants them. */
export function factsOf(message: Omit<Shown, "data" | "headers">): [name: string, value: string][] {
  const { app, database, state, since, attempts } = message;
  const facts = {
    Event: `${message.event}, from ${message.origin}`,
    Where: `${app}, ${placeOf(message)} (${database})`,
    State: `${state}, ${state === "dead" ? "since" : "arrived"} ${since} (${span(Date.now() - Date.parse(since))} ago)`,
    Attempts: attempts === 0 ? undefined : String(attempts),
    Reason: message.reason,
    "Caused by": message.cause,
    Outlook: outlookOf(message),
    Key: message.key,
    "Message id": message.messageId,
    "Correlation id": message.correlationId,
    "Dead letter id": message.id,
    "Found in": message.matchedIn,
  };
  return Object.entries(facts).filter((fact): fact is [string, string] => fact[1] !== undefined);
}

export function payloadOf({ data, bodyBase64, contentType }: Shown): string {
  if (bodyBase64 !== undefined) return `Not readable as ${contentType}. In base64:\n${bodyBase64}`;
  return JSON.stringify(data, null, 2) ?? "(empty)";
}
