import { button, byId, type Child, html, show } from "./dom.ts";

const dialog = byId("confirm", HTMLDialogElement);

export interface Question {
  readonly title: string;
  readonly body: readonly Child[];
  readonly answer: string;
  readonly isFinal?: boolean;
}

/** Cancel has the focus, so a key that is held down confirms nothing. */
export function confirmed({ title, body, answer, isFinal }: Question): Promise<boolean> {
  const cancel = button("confirm-no", "Cancel", () => dialog.close());
  const yes = button("confirm-yes", answer, () => dialog.close("yes"), { class: isFinal ? "danger" : "primary" });
  dialog.replaceChildren();
  show(dialog, html("h2", { id: "confirm-title" }, title), ...body, html("div", { class: "bar actions" }, cancel, yes));
  dialog.returnValue = "";
  dialog.showModal();
  cancel.focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
