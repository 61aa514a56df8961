import { isCopies } from "../../durable/ports/copies.ts";
import type { Status } from "../../durable/ports/reports.ts";
import type { Shown } from "./reading.ts";
import { counted, figure } from "./words.ts";

// What the command and the dashboard's page both say about a change. The page loads this file.

export const verbs = {
  replay: { name: "Replay", doing: "Replaying", done: "Replayed", noun: "dead letter" },
  discard: { name: "Discard", doing: "Discarding", done: "Discarded", noun: "dead letter" },
  retry: { name: "Retry", doing: "Retrying", done: "Retried", noun: "message" },
} as const;
export type Verb = keyof typeof verbs;

/** What has become of a message since it was replayed or retried. */
export interface Fate {
  /** One that `left` was in no group, or in one that is gone, so this store cannot tell whether it was handled. */
  readonly state: "waiting" | "dead" | "handled" | "left";
  readonly reason?: string | undefined;
}

export type Fates = Readonly<Record<Fate["state"], number>>;

export const unknownPast =
  "It may have been handled, or never sent: a handled message's data is deleted, and only its message id is kept, for " +
  "the dedup window. One that was sent on is in its subscriber's database. The error of a workflow step that is " +
  "being retried is not searched: look among the waiting runs.";

export interface Receipt extends Pick<Shown, "app" | "database" | "origin" | "event"> {
  readonly at: string;
}

export function receiptSentence({ app, origin, event, at }: Receipt): string {
  return `${app} received it (${event}, from ${origin}) at ${at}, and has handled or discarded it.`;
}

/** A group's message that waits out a retry's delay, or a snooze. One with no group leaves no dead letter to follow. */
export function awaitsRetry({
  stage,
  lane,
  state,
  reason,
}: Pick<Shown, "stage" | "lane" | "state" | "reason">): boolean {
  return (
    stage === "inbox" && !isCopies(lane) && (state === "retrying" || (state === "waiting" && reason !== undefined))
  );
}

export function doneSentence(verb: Verb, changed: number, total: number): string {
  const { done, noun } = verbs[verb];
  const why = verb === "retry" ? "no longer waited for a retry" : "had already been replayed or discarded";
  const missed = changed < total ? ` ${figure(total - changed)} ${why}.` : "";
  return `${changed === 0 && total > 0 ? "Nothing was changed." : `${done} ${counted(changed, noun)}.`}${missed}`;
}

/** Someone else took the `missed` letters, and may have discarded them, so that many cannot be called handled. */
export function fatesSentence({ waiting, dead, handled, left }: Fates, missed: number): string {
  const unsure = Math.min(missed, handled + left);
  const unsureHandled = Math.min(unsure, handled);
  const parts = {
    handled: handled - unsureHandled,
    "passed on to subscribers": left - (unsure - unsureHandled),
    "handled or discarded elsewhere": unsure,
    "dead again": dead,
    "still waiting": waiting,
  };
  const said = Object.entries(parts).flatMap(([words, count]) => (count > 0 ? `${figure(count)} ${words}` : []));
  return said.length === 0 ? "" : `${said.join(", ")}.`;
}

/** A replay only queues. Someone who expects it to run should hear at once that it cannot. */
export function obstaclesOf(
  { app, instances, groups }: Status,
  messages: readonly Pick<Shown, "stage" | "lane">[],
): string[] {
  if (instances === 0) return [`No instance of ${app} is running. The replay waits for one.`];
  const lanes = new Set(messages.flatMap(({ stage, lane }) => (stage === "inbox" ? (lane ?? []) : [])));
  return [...lanes].flatMap((lane) => {
    const found = groups.find(({ group }) => group === lane);
    if (!found?.instances) return `No instance of ${app} handles group ${lane}. The replay waits for one.`;
    return found.pausedForMs === undefined
      ? []
      : `Group ${lane} of ${app} is paused. The replay waits until it resumes.`;
  });
}
