import { concernsOf } from "../../../system/reading.ts";
import { byId, html, show } from "../kit/dom.ts";
import { text } from "../kit/text.ts";
import type { AppState, State } from "../protocol.ts";
import { showChart, showLegend } from "./chart.ts";
import { showMap } from "./map.ts";

export function showOverview(state: State): void {
  const { apps } = state;
  const box = (id: string): HTMLElement => byId(id, HTMLElement);
  showMap(box("map"), apps);
  showChart(box("backlog"), state, "waiting", "The backlog");
  showChart(box("rate"), state, "receivedPerSecond", "Messages received per second");
  showLegend(box("legend"), apps);
  const concerns = apps.flatMap((app) =>
    concernsIn(app).map((concern) => html("li", {}, html("b", {}, app.status.app), " ", text(concern))),
  );
  show(
    box("concerns"),
    ...(concerns.length > 0 ? concerns : [html("li", { class: "well" }, "Nothing needs attention.")]),
  );
}

export function showTitle({ apps }: State): void {
  const { length } = apps.flatMap(concernsIn);
  document.title = length > 0 ? `(${length}) Wirepact` : "Wirepact";
}

function concernsIn({ status, isStale }: AppState): string[] {
  return isStale ? ["Its database is not answering."] : concernsOf(status);
}
