import { awaitsRetry, type Verb } from "../../../system/outcomes.ts";
import { factsOf } from "../../../system/reading.ts";
import { action } from "../connection.ts";
import { button, byId, type Child, html } from "../kit/dom.ts";
import { facts } from "../kit/parts.ts";
import { code } from "../kit/text.ts";
import type { Listed, Named } from "../protocol.ts";
import { change } from "./changes.ts";

const dialog = byId("detail", HTMLDialogElement);

export function namedOf({ appKey, id, messageId, origin, event, stage, lane, since, reason }: Listed): Named {
  return { appKey, id, messageId, origin, event, stage, lane, since, reason };
}

/** Opens one message. The dialog itself names it, so only a discard asks again. */
export function openDetail(message: Listed): void {
  const act = (verb: Verb, label: string, kind: string): Child => {
    const onClick = (): void => {
      dialog.close();
      void change(verb, { messages: [namedOf(message)] }, { mustAsk: verb === "discard" });
    };
    return action(verb, label, onClick, kind);
  };
  const isDead = message.id !== undefined;
  const headers = message.headers.map(([name, value]) => ["Header", `${name}: ${value}`] as const);
  dialog.replaceChildren(
    html(
      "div",
      { class: "bar" },
      html("h2", { id: "detail-title" }, isDead ? "Dead letter" : "Waiting message"),
      button("close", "Close", () => dialog.close()),
      ...(isDead ? [act("replay", "Replay", "primary"), act("discard", "Discard…", "")] : []),
      awaitsRetry(message) ? act("retry", "Retry now", "primary") : "",
    ),
    facts([...factsOf(message), ...headers]),
    html("h3", {}, "Data"),
    html("pre", { id: "payload" }, code(message.payload)),
  );
  dialog.showModal();
}
