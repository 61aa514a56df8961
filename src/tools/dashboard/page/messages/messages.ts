import { awaitsRetry, unknownPast } from "../../../system/outcomes.ts";
import { counted, cut, figure, lowerBound } from "../../../system/words.ts";
import { currentView, link, parameters } from "../address.ts";
import { action, refresh } from "../connection.ts";
import { Feed } from "../feed.ts";
import { chosenApps } from "../header.ts";
import { runTable } from "../jobs/runs.ts";
import { byId, type Child, html, show } from "../kit/dom.ts";
import { note, unread } from "../kit/parts.ts";
import { text } from "../kit/text.ts";
import { type Listing, type Query, queryOf, type State } from "../protocol.ts";
import { causeTable } from "./causes.ts";
import { change } from "./changes.ts";
import { namedOf } from "./detail.ts";
import { messageTable, tickedOf } from "./rows.ts";

/** Grouping reads every dead letter, so the overview does it unasked only up to this many. */
const maxUnasked = 20_000;
const section = byId("messages", HTMLElement);
/** A search leads to its first result, unless the user has moved on meanwhile. */
let wantsFocus = false;

export const messagesFeed = new Feed<Listing>(() => {
  refresh();
  if (wantsFocus && document.activeElement?.id === "text") section.querySelector<HTMLElement>(".opens")?.focus();
  wantsFocus = false;
});

export function searchAgain(): void {
  wantsFocus = queryOf(parameters()).text !== "";
  if (messagesFeed.answer !== undefined) void messagesFeed.reload();
}

export function showMessages(state: State): void {
  const query = queryOf(parameters());
  const apps = chosenApps(state);
  const dead = apps.reduce((sum, { status }) => sum + status.deadLetters, 0);
  const heading = html("h2", { id: "messages-title", tabindex: -1 }, ...titleOf(query));
  if (currentView() === "overview" && dead > maxUnasked) {
    messagesFeed.stop();
    show(section, heading, note(link({ view: "messages" }, {}, `Group all ${figure(dead)} by cause`)));
    return;
  }
  // Nothing in a state tells whether a waiting message has moved, so a search is repeated as often as is cheap.
  const marks = apps.map(({ status, newestDead, isStale }) => [status.deadLetters, newestDead, isStale]);
  messagesFeed.want(
    `messages?${new URLSearchParams(query)}`,
    [state.process, marks, isSearch(query) && state.at].join(),
  );
  const listing = messagesFeed.answer;
  const count = html("p", { id: "found", role: "status" }, listing === undefined ? "" : countOf(listing, query));
  show(
    section,
    html(
      "div",
      { class: "bar" },
      html("div", { class: "title" }, heading, count),
      ...(listing ? actionsOf(listing, query) : []),
    ),
    messagesFeed.remark(),
    ...(listing === undefined ? [] : bodyOf(listing, query)),
  );
}

function isSearch({ text: words, group }: Query): boolean {
  return words !== "" || group !== "";
}

function titleOf(query: Query): Child[] {
  const { text: words, group, state, cause } = query;
  return [
    isSearch(query) && cause === "" ? "Messages" : "Dead letters",
    cause === "" ? "" : " of one cause",
    ...(group === "" ? [] : [" of group ", text(group)]),
    ...(state === "" ? [] : [" that are ", text(state)]),
    ...(words === "" ? [] : [" that mention “", text(cut(words, 40)), "”"]),
  ];
}

function countOf({ deadCount, waiting, hasMoreWaiting }: Listing, query: Query): string {
  if (!isSearch(query) || query.cause !== "") return deadCount === 0 ? "" : figure(deadCount);
  return `${query.state === "" ? `${figure(deadCount)} dead, ` : ""}${lowerBound(waiting.length, hasMoreWaiting)} waiting`;
}

function actionsOf({ dead, deadCount, waiting, hasMoreWaiting }: Listing, query: Query): Child[] {
  const ticked = tickedOf(dead);
  const choice = ticked.length > 0 ? { messages: ticked.map(namedOf) } : { query };
  const which = ticked.length > 0 ? `${figure(ticked.length)} selected` : `all ${figure(deadCount)}`;
  const mayRetry = waiting.some(awaitsRetry) || (hasMoreWaiting && query.state === "");
  return [
    mayRetry ? action("retry-all", "Retry all now…", () => change("retry", { query })) : "",
    deadCount > 0 ? action("replay-all", `Replay ${which}…`, () => change("replay", choice), "primary") : "",
    deadCount > 0 ? action("discard-all", `Discard ${which}…`, () => change("discard", choice)) : "",
  ];
}

function bodyOf(listing: Listing, query: Query): Child[] {
  const { dead, deadCount, causes, waiting, hasMoreWaiting, past, runs, failures } = listing;
  const isOverview = currentView() === "overview";
  const isEmpty = deadCount + waiting.length + past.length + runs.length === 0 && !hasMoreWaiting;
  const hasCauses = isOverview || deadCount > 1;
  const more = [
    deadCount > dead.length
      ? `These are the newest ${figure(dead.length)} of ${counted(deadCount, "dead letter")}.`
      : "",
    hasMoreWaiting ? "More may be waiting than were read. Narrow the search to see them." : "",
  ].join(" ");
  return [
    ...unread(failures),
    html("ul", { id: "past" }, ...past.map((sentence) => html("li", {}, text(sentence)))),
    runTable(runs),
    ...(hasCauses ? causeTable(causes, deadCount, query, (verb, own) => change(verb, { query: own })) : ["", ""]),
    isOverview ? "" : messageTable(dead, waiting),
    isOverview || more.trim() === "" ? "" : note(more.trim()),
    isEmpty ? html("p", { id: "none", class: "note" }, noneOf(query)) : "",
  ];
}

function noneOf({ text: words, group, cause }: Query): string {
  if (cause !== "") return "No dead letter of this cause is left.";
  if (words !== "") return `Nothing that waits or is dead mentions that. ${unknownPast}`;
  return group === "" ? "There are no dead letters." : "There are none now.";
}
