import { runStates } from "../../../../transports/port/runs.ts";
import { errorOf, stateOf, waitOf } from "../../../system/jobs.ts";
import { ago, cut, figure, lowerBound } from "../../../system/words.ts";
import { addressOf, go, link, parameters } from "../address.ts";
import { refresh } from "../connection.ts";
import { Feed } from "../feed.ts";
import { chosenApps } from "../header.ts";
import { byId, type Child, html, show } from "../kit/dom.ts";
import { type Cell, type Column, note, small, table, unread } from "../kit/parts.ts";
import { badge, text, timeOf, why } from "../kit/text.ts";
import { type AppState, type ListedRun, type RunListing, runQueryOf, type State } from "../protocol.ts";

const idBox = byId("run-id", HTMLInputElement);
const stateBox = byId("run-state", HTMLSelectElement);
const countColumns: Column[] = [["Workflow"], ...runStates.map((state): Column => [state, "figure state"])];
let filledFor: string | undefined;

export const runsFeed = new Feed<RunListing>(refresh);

const find = (): void => go(addressOf({ view: "runs", id: idBox.value.trim(), state: stateBox.value }));
show(stateBox, html("option", { value: "" }, "Any state"), ...runStates.map((state) => html("option", {}, state)));
stateBox.addEventListener("change", find);
byId("run-search", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  find();
});

export function showRuns(state: State): void {
  const query = runQueryOf(parameters());
  if (filledFor !== location.search)
    [idBox.value, stateBox.value, filledFor] = [query.id, query.state, location.search];
  runsFeed.want(`runs?${new URLSearchParams(query)}`, String(state.at));
  const { runs, hasMore = false, failures = [] } = runsFeed.answer ?? {};
  const isNarrowed = query.id + query.state + query.workflow !== "";
  const none = isNarrowed
    ? "No run matches. One that has not started, or is no longer kept, is not listed."
    : "No runs.";
  show(
    byId("runs-body", HTMLElement),
    table("run-counts", "Runs by workflow and state", countColumns, chosenApps(state).flatMap(countRows)),
    html("h3", {}, "Newest ", query.state, " runs", ...(query.workflow === "" ? [] : [" of ", text(query.workflow)])),
    runsFeed.remark(),
    ...unread(failures),
    runs === undefined ? "" : runTable(runs) || note(none),
    hasMore ? note(`These are the newest ${figure(runs?.length ?? 0)}. Find others by their id or state.`) : "",
  );
}

function countRows({ key, status }: AppState): Cell[][] {
  return [...new Set(status.runs.map(({ workflow }) => workflow))].map((workflow) => [
    [html("b", {}, text(workflow)), small(status.app)],
    ...runStates.map((state) => {
      const found = status.runs.find((each) => each.workflow === workflow && each.state === state);
      const place = { view: "runs", of: key, workflow, state } as const;
      return found
        ? link(place, { class: state === "failed" ? "bad" : "" }, lowerBound(found.count, found.isCapped))
        : "0";
    }),
  ]);
}

export function runTable(runs: readonly ListedRun[]): Child {
  const rows = runs.map((run) => {
    const { appKey: of, workflow, id, error } = run;
    const wait = waitOf(run, timeOf);
    const detail = errorOf(error) ?? wait;
    return [
      link({ view: "run", of, workflow, id }, { class: "opens" }, text(cut(id, 80))),
      [text(workflow), small(run.app)],
      badge(run.state, stateOf(run)),
      [timeOf(run.startedAt), small(ago(run.startedAt))],
      [
        detail === undefined ? "" : why(cut(detail, 200), error?.cause && cut(error.cause, 200)),
        error && wait ? small(`A step waits to be retried, ${wait}`) : "",
      ],
    ];
  });
  return table("", "Runs", [["Run", "key"], ["Workflow"], ["State"], ["Started"], ["Detail", "long"]], rows);
}
