import { figure } from "../../system/words.ts";
import { addressOf, currentView, go, link, parameters, type View } from "./address.ts";
import { byId, html, show } from "./kit/dom.ts";
import { badge } from "./kit/text.ts";
import { type AppState, queryOf, type State } from "./protocol.ts";

const box = byId("text", HTMLInputElement);
const app = byId("app", HTMLSelectElement);

/** The apps that the page is narrowed to. */
export function chosenApps({ apps }: State): AppState[] {
  const chosen = parameters().get("app") ?? "";
  return apps.filter(({ key }) => chosen === "" || key === chosen);
}

export function listenToHeader(onSearch: () => void): void {
  const search = (): void => go(addressOf({ view: "messages", text: box.value.trim(), app: app.value }));
  byId("search", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    search();
    onSearch();
  });
  box.addEventListener("input", () => box.value === "" && parameters().has("text") && search());
  app.addEventListener("change", () => {
    const view = currentView();
    if (box.value.trim() !== "") search();
    else go(addressOf({ view: view === "run" ? "runs" : view, app: app.value }));
  });
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
  fillBox();
  box.focus();
}

export function fillBox(): void {
  box.value = queryOf(parameters()).text;
}

export function showHeader(state: State): void {
  const chosen = parameters().get("app") ?? "";
  const options = state.apps.map(({ key, status, database }) => {
    const hasTwin = state.apps.some((other) => other.key !== key && other.status.app === status.app);
    return html("option", { value: key }, hasTwin ? `${status.app} (${database})` : status.app);
  });
  const stranger =
    chosenApps(state).length === 0 && chosen !== "" ? [html("option", { value: chosen }, "Unknown app")] : [];
  show(app, html("option", { value: "" }, "All apps"), ...options, ...stranger);
  if (app.value !== chosen) app.value = chosen;

  const dead = chosenApps(state).reduce((sum, { status }) => sum + status.deadLetters, 0);
  const current = currentView() === "run" ? "runs" : currentView();
  const tab = (view: View, label: string, count = 0): HTMLElement => {
    const attributes = { id: `tab-${view}`, "aria-current": view === current ? "page" : "false" };
    return link({ view }, attributes, label, count > 0 ? badge("dead", `${figure(count)} dead`) : "");
  };
  show(
    byId("tabs", HTMLElement),
    ...[tab("overview", "Overview"), tab("messages", "Messages", dead), tab("queues", "Queues")],
    ...[tab("schedules", "Schedules"), tab("runs", "Runs")],
  );
}
