import { doneSentence, fatesSentence, verbs } from "../../../system/outcomes.ts";
import { cut, figure } from "../../../system/words.ts";
import { button, byId, type Child, html, show } from "../kit/dom.ts";
import { small } from "../kit/parts.ts";
import { text } from "../kit/text.ts";
import type { Progress } from "../protocol.ts";

// The cards that say how changes are going.

/** A change that cannot be followed just now. */
interface Lost {
  readonly id: string;
  readonly lost: string;
  readonly isForgotten: boolean;
}

const maxCards = 3;
const box = byId("outcomes", HTMLElement);
const cards = new Map<string, Progress | Lost | undefined>(
  (sessionStorage.getItem("changes")?.match(/\S+/g) ?? []).map((id) => [id, undefined]),
);
let remark = { words: "", tone: "" };

export const shownIds = (): string[] => [...cards.keys()];
export const isShown = (id: string): boolean => cards.has(id);

export function say(words: string, tone: "" | "bad" = ""): void {
  remark = { words, tone };
  draw();
}

export function showProgress(progress: Progress | Lost, isNew = false): void {
  if (!isNew && !cards.has(progress.id)) return;
  // A new change takes the place of those that have ended.
  for (const id of isNew ? shownIds() : []) if (hasEnded(cards.get(id)) || cards.size >= maxCards) cards.delete(id);
  cards.set(progress.id, progress);
  draw();
}

function hasEnded(card: Progress | Lost | undefined): boolean {
  return card !== undefined && ("lost" in card ? card.isForgotten : card.phase === "ended");
}

function draw(): void {
  sessionStorage.setItem(
    "changes",
    shownIds()
      .filter((id) => !hasEnded(cards.get(id)))
      .join(" "),
  );
  const all = [...cards.values()].flatMap((card) => {
    if (card === undefined) return [];
    const dismiss = (): unknown => cards.delete(card.id);
    if (!("lost" in card)) return cardOf(card.id, toneOf(card), dismiss, ...linesOf(card));
    return cardOf(card.id, "warn", dismiss, html("p", {}, "The outcome of a change is not known. ", text(card.lost)));
  });
  const { words, tone } = remark;
  show(box, ...all, ...(words === "" ? [] : [cardOf("remark", tone, () => say(""), html("p", {}, text(words)))]));
}

function cardOf(id: string, tone: string, dismiss: () => unknown, ...lines: Child[]): HTMLElement {
  const close = (): void => {
    dismiss();
    draw();
  };
  return html(
    "div",
    { class: `outcome ${tone}` },
    html("div", {}, ...lines),
    button(`dismiss ${id}`, "Dismiss", close),
  );
}

/** Green is only for a change that did all that was asked, and whose messages all got through. */
function toneOf({ phase, total, changed, fates, failure }: Progress): string {
  if (failure !== undefined || fates.dead > 0) return "bad";
  if (phase !== "ended") return "";
  return changed === total ? "well" : "warn";
}

function linesOf({ verb, phase, total, taken, changed, fates, reasons, obstacles, failure }: Progress): Child[] {
  const bar = (value: number): Child => html("progress", { max: total, value, "aria-label": verbs[verb].doing });
  if (phase === "running")
    return [html("p", {}, `${verbs[verb].doing} ${figure(taken)} of ${figure(total)}…`), bar(taken)];
  const ending = fatesSentence(fates, taken - changed);
  const untouched = taken < total ? `${figure(total - taken)} may be unchanged.` : "";
  return [
    html("p", {}, [doneSentence(verb, changed, taken), untouched, ending].filter(Boolean).join(" ")),
    phase === "following" ? bar(fates.handled + fates.left + fates.dead) : "",
    ...[...reasons, ...obstacles, ...(failure === undefined ? [] : [failure])].map((line) =>
      small(text(cut(line, 300))),
    ),
  ];
}
