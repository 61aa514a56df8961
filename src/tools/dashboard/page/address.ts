import { type Child, html } from "./kit/dom.ts";

/* The address holds the view and the search, so that reloading, going back and sharing all work. It never holds the token. */

const views = ["overview", "messages", "queues", "schedules", "runs", "run"] as const;
export type View = (typeof views)[number];
export type Place = Readonly<Record<string, string>> & { readonly view: View };

export function parameters(): URLSearchParams {
  return new URLSearchParams(location.search);
}

export function currentView(): View {
  const given = parameters();
  return views.find((view) => view === given.get("view")) ?? (given.has("text") ? "messages" : "overview");
}

/** A place keeps the chosen app, unless it names one. */
export function addressOf(place: Place): string {
  const fields = Object.entries({ app: parameters().get("app") ?? "", ...place });
  const query = new URLSearchParams(fields.filter(([name, value]) => value !== (name === "view" ? "overview" : "")));
  return query.size === 0 ? "/" : `/?${query}`;
}

export function link(place: Place, attributes: Readonly<Record<string, string>>, ...children: Child[]): HTMLElement {
  const href = addressOf(place);
  return html("a", { href, id: `to ${href}`, ...attributes }, ...children);
}

export function go(address: string): void {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  dispatchEvent(new Event("popstate"));
}

/** Follows the page's own links without loading it again. */
export function onMove(listener: () => void): void {
  addEventListener("popstate", listener);
  addEventListener("click", (event) => {
    const href = (event.target as Element).closest("a")?.getAttribute("href");
    if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(href);
  });
}
