import { currentView, onMove, type View } from "./address.ts";
import { takeToken } from "./client.ts";
import { connect, refresh } from "./connection.ts";
import { fillBox, listenToHeader, showHeader } from "./header.ts";
import { showQueues } from "./jobs/queues.ts";
import { runFeed, showRun } from "./jobs/run.ts";
import { runsFeed, showRuns } from "./jobs/runs.ts";
import { showSchedules } from "./jobs/schedules.ts";
import { byId } from "./kit/dom.ts";
import { followChanges } from "./messages/changes.ts";
import { messagesFeed, searchAgain, showMessages } from "./messages/messages.ts";
import { showOverview, showTitle } from "./overview/overview.ts";
import type { State } from "./protocol.ts";

interface Part {
  readonly id: string;
  readonly views: readonly View[];
  readonly show: (state: State) => void;
  readonly feed?: { stop(): void };
}

const parts: readonly Part[] = [
  { id: "overview", views: ["overview"], show: showOverview },
  { id: "messages", views: ["overview", "messages"], show: showMessages, feed: messagesFeed },
  { id: "queues", views: ["queues"], show: showQueues },
  { id: "schedules", views: ["schedules"], show: showSchedules },
  { id: "runs", views: ["runs"], show: showRuns, feed: runsFeed },
  { id: "run", views: ["run"], show: showRun, feed: runFeed },
];

function draw(state: State): void {
  showTitle(state);
  showHeader(state);
  for (const { id, views, show, feed } of parts) {
    const isShown = views.includes(currentView());
    byId(id, HTMLElement).hidden = !isShown;
    if (isShown) show(state);
    else feed?.stop();
  }
}

onMove(() => {
  fillBox();
  refresh();
  // A link that was followed may have been hidden with its view.
  const { activeElement } = document;
  if (activeElement !== document.body && activeElement?.checkVisibility()) return;
  document.querySelector<HTMLElement>("main > section:not([hidden]) h2")?.focus();
});
addEventListener("resize", refresh);
// A dashboard that is restarted on the same port has an address that differs only in its token.
addEventListener("hashchange", takeToken);
// The second click of a double-click would land on whatever the first has put there.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || (event.target as Element).closest("button, a") === null) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  { capture: true },
);

takeToken();
listenToHeader(searchAgain);
followChanges(() => messagesFeed.reload());
await connect(draw);
