import { limitName } from "../../../../durable/operator/limits.ts";
import { isCopies } from "../../../../durable/ports/copies.ts";
import type { GroupStatus } from "../../../../durable/ports/reports.ts";
import { placeOf, queuesOf } from "../../../system/reading.ts";
import { figure, lowerBound, span } from "../../../system/words.ts";
import { link } from "../address.ts";
import { post, reasonOf } from "../client.ts";
import { accept, action } from "../connection.ts";
import { chosenApps } from "../header.ts";
import { confirmed } from "../kit/confirm.ts";
import { byId, type Child, html, show } from "../kit/dom.ts";
import { type Cell, note, small, table } from "../kit/parts.ts";
import { eventLabel, text } from "../kit/text.ts";
import { change } from "../messages/changes.ts";
import { say } from "../messages/outcomes.ts";
import type { AppState, PauseRequest, State } from "../protocol.ts";

const queueColumns = [
  ["App"],
  ["Where"],
  ["Waiting", "figure"],
  ["Oldest", "figure"],
  ["State"],
  ["Subscribes to", "long"],
  ["", "buttons tight"],
] as const;
const limitColumns = [["App"], ["Group"], ["Event"], ["Limit"], ["Waiting for it", "figure"]] as const;

export function showQueues(state: State): void {
  const apps = chosenApps(state);
  const limits = apps.flatMap(limitRows);
  show(
    byId("queues", HTMLElement),
    html("h2", { id: "queues-title", tabindex: -1 }, "Queues"),
    table("queue-rows", "Queues", queueColumns, apps.flatMap(queueRows)),
    html("h2", { class: "later" }, "Limits"),
    table("limit-rows", "Limits", limitColumns, limits) || note("No running subscription has a limit."),
  );
}

function queueRows(app: AppState): Cell[][] {
  const { key, status, database, isStale } = app;
  return queuesOf(status).map(
    ({ place, waiting, isCapped, oldestAgeMs, note: words, needsAttention, events }, index) => {
      const group = status.groups.find((each) => placeOf({ stage: "inbox", lane: each.group }) === place);
      const count = lowerBound(waiting, isCapped);
      return [
        index === 0 ? [html("b", {}, status.app), small(text(database))] : html("span", { class: "again" }, status.app),
        text(place),
        group && waiting > 0 ? link({ view: "messages", of: key, group: group.group }, {}, count) : count,
        span(oldestAgeMs),
        isStale || words
          ? html("span", { class: isStale || needsAttention ? "bad" : "" }, isStale ? "no answer" : words)
          : "",
        events.map(eventLabel).join(", "),
        group === undefined || isStale || isCopies(group.group) ? "" : steering(app, group),
      ];
    },
  );
}

function steering(app: AppState, status: GroupStatus): Child[] {
  const { group, retrying, pausedForMs } = status;
  const name = `${app.key} ${group}`;
  const query = { text: "", app: app.key, cause: "", group, state: "" };
  const isPaused = pausedForMs !== undefined;
  return [
    retrying > 0 ? action(`retry ${name}`, "Retry now…", () => change("retry", { query })) : "",
    action(
      `pause ${name}`,
      isPaused ? "Resume…" : "Pause…",
      () => setPaused(app, status, !isPaused),
      isPaused ? "primary" : "",
    ),
  ];
}

async function setPaused(
  { key, status }: AppState,
  { group, waiting, isCapped }: GroupStatus,
  isPaused: boolean,
): Promise<void> {
  const answer = isPaused ? "Pause" : "Resume";
  const consequence = isPaused
    ? "No replica starts its messages until it is resumed. Running handlers finish, and messages still arrive."
    : `Its handlers start on what waits: ${lowerBound(waiting, isCapped)} at the last look.`;
  if (!(await confirmed({ title: `${answer} group ${group} of ${status.app}?`, body: [note(consequence)], answer })))
    return;
  const request: PauseRequest = { appKey: key, group, isPaused };
  await post<State>("pause", request).then(accept, (error: unknown) => say(reasonOf(error), "bad"));
}

function limitRows({ key, status }: AppState): Cell[][] {
  return status.groups.flatMap(({ group, limits = [] }) =>
    limits.map((limit) => {
      const place = { view: "messages", of: key, group, state: "limited" } as const;
      const who = link(
        place,
        { id: `limited ${key} ${group} ${limit.event} ${limitName(limit)}` },
        figure(limit.waiting),
      );
      return [status.app, text(group), eventLabel(limit.event), limitName(limit), limit.waiting > 0 ? who : "0"];
    }),
  );
}
