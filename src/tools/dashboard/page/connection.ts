import { get, reasonOf } from "./client.ts";
import { button, byId, type Child, html, show } from "./kit/dom.ts";
import { text } from "./kit/text.ts";
import type { State } from "./protocol.ts";

const answerMs = 10_000;
const readOnly =
  "Read-only: this dashboard was started with --read-only. To replay, discard, retry or pause, start it without.";

let latest: State | undefined;
let lost: string | undefined;
let redraw: (state: State) => void = () => {};

/** Asks for the state for as long as the page is open. */
export async function connect(onState: (state: State) => void): Promise<void> {
  redraw = onState;
  for (;;) {
    await get<State>("state", AbortSignal.timeout(answerMs)).then(accept, (error: unknown) => {
      lost = reasonOf(error);
      for (const dialog of document.querySelectorAll("dialog")) dialog.close();
      refresh();
    });
    await new Promise((resolve) => setTimeout(resolve, latest?.intervalMs ?? 1000));
  }
}

export function accept(state: State): void {
  // What is open was read from another process, which may have had other databases and other rights.
  if (state.process !== latest?.process) for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  [latest, lost] = [state, undefined];
  refresh();
}

/** Draws the page again from the latest state. */
export function refresh(): void {
  const lines = (sentences: readonly string[]): Child[] => sentences.map((sentence) => html("p", {}, text(sentence)));
  const notices = [...(latest?.isReadOnly ? [readOnly] : []), ...(latest?.notices ?? [])];
  const troubles = lost === undefined ? (latest?.failures ?? []) : [lost];
  document.body.classList.toggle("offline", lost !== undefined);
  show(byId("pulse", HTMLElement), lost !== undefined ? "Not connected" : latest === undefined ? "Connecting" : "Live");
  show(byId("trouble", HTMLElement), ...lines(troubles));
  show(byId("notices", HTMLElement), ...lines(lost === undefined ? notices : []));
  if (latest !== undefined) redraw(latest);
}

export function mayChange(): boolean {
  return latest?.isReadOnly === false;
}

/** A button that changes something. A read-only page has none, and one that has lost its process cannot press it. */
export function action(id: string, label: string, onClick: () => unknown, kind = ""): Child {
  return mayChange() ? button(id, label, onClick, { class: kind, ...(lost !== undefined && { disabled: "" }) }) : "";
}
