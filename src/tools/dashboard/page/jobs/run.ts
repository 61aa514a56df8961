import { errorOf, stateOf, tookOf, until, waitOf } from "../../../system/jobs.ts";
import { ago, counted } from "../../../system/words.ts";
import { link, parameters } from "../address.ts";
import { refresh } from "../connection.ts";
import { Feed } from "../feed.ts";
import { byId, type Child, html, show, svg } from "../kit/dom.ts";
import { facts, note, small } from "../kit/parts.ts";
import { badge, code, text, timeOf, why } from "../kit/text.ts";
import { runQueryOf, type ShownRun, type ShownStep, type State } from "../protocol.ts";

/** In hundredths of the timeline, so that the shortest step can be seen. */
const leastWidth = 0.8;

export const runFeed = new Feed<ShownRun>(refresh);

export function showRun(state: State): void {
  const query = runQueryOf(parameters());
  runFeed.want(`run?${new URLSearchParams(query)}`, String(state.at));
  const run = runFeed.answer;
  const title = html("h2", { id: "run-title", tabindex: -1 }, "Run ", text(query.id), " of ", text(query.workflow));
  const letter = run?.state === "failed" && link({ view: "messages", text: run.messageId }, {}, "Find its dead letter");
  show(
    byId("run", HTMLElement),
    html(
      "div",
      { class: "bar" },
      html("div", { class: "title" }, title, run ? badge(run.state, stateOf(run)) : ""),
      letter || "",
    ),
    runFeed.remark(),
    ...(run === undefined ? [] : [factsOf(run), html("h3", {}, "Steps"), timelineOf(run)]),
  );
}

function factsOf(run: ShownRun): HTMLElement {
  const { startedAt, endedAt, error, data, result } = run;
  return facts([
    ["Where", `${run.app} (${run.database})`],
    ["Started", `${timeOf(startedAt)} (${ago(startedAt)})`],
    ["Ended", endedAt && `${timeOf(endedAt)}, after ${tookOf(startedAt, endedAt)}`],
    ["Waits", waitOf(run, timeOf)],
    ["Error", error && html("span", { class: "bad" }, why(errorOf(error) ?? "", error.cause))],
    ["Data", data && code(data)],
    ["Result", result && code(result)],
    ["Message id", run.messageId],
    ["Correlation id", run.correlationId === run.messageId ? undefined : run.correlationId],
  ]);
}

/** Each step's bar is its part of the run's time so far. */
function timelineOf({ startedAt, endedAt = new Date(), steps }: ShownRun): Child {
  if (steps.length === 0) return note("No step has been recorded. A step is recorded when it ends, fails or waits.");
  const placeOf = (at: Date): number => {
    const share = (at.getTime() - startedAt.getTime()) / Math.max(1, endedAt.getTime() - startedAt.getTime());
    return Math.max(0, Math.min(1, share)) * (100 - leastWidth);
  };
  const items = steps.map((step) => {
    const end = step.endedAt ?? endedAt;
    const [x, width] = [placeOf(step.startedAt), placeOf(end) - placeOf(step.startedAt) + leastWidth];
    const bar = svg("rect", { x: `${x.toFixed(1)}%`, width: `${width.toFixed(1)}%`, height: "100%", rx: 3 });
    const kind = step.attempts > 1 ? `${step.kind}, ${counted(step.attempts, "attempt")}` : step.kind;
    return html(
      "li",
      { class: step.state },
      html(
        "div",
        {},
        html("b", {}, text(step.name)),
        " ",
        badge(step.state),
        small(`${kind} · ${timeOf(step.startedAt)}`),
      ),
      html("div", {}, svg("svg", { "aria-hidden": "true" }, bar), small(tookOf(step.startedAt, end))),
      html("div", {}, ...outcomeOf(step)),
    );
  });
  return html("ol", { id: "timeline" }, ...items);
}

function outcomeOf({ state, error, event, result, wakeAt }: ShownStep): Child[] {
  const parts = [
    error && why(errorOf(error) ?? "", error.cause),
    event && `Got ${event}`,
    result && code(result),
    state === "waiting" && wakeAt && until(wakeAt, timeOf),
  ];
  return parts.flatMap((part) => (part ? html("div", {}, part) : []));
}
