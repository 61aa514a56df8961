import { type Verb, verbs } from "../../../system/outcomes.ts";
import { counted, cut } from "../../../system/words.ts";
import { get, isUnknown, post, reasonOf } from "../client.ts";
import { confirmed } from "../kit/confirm.ts";
import { note, unread } from "../kit/parts.ts";
import { text } from "../kit/text.ts";
import type { Choice, Progress, Proposal } from "../protocol.ts";
import { causeList } from "./causes.ts";
import { isShown, say, shownIds, showProgress } from "./outcomes.ts";

const consequences: Readonly<Record<Verb, string>> = {
  replay: "They are queued again, oldest first. Letters that die from now on are left alone.",
  discard: "They are deleted for good. Letters that die from now on are left alone.",
  retry: "They are tried again at once, and an attempt that fails counts.",
};
const lookMs = { least: 200, most: 10_000, answer: 300_000 };

let isBusy = false;
let onChange = (): unknown => undefined;

/** Goes on with the changes that this tab followed before it was reloaded. The listener hears when messages have moved. */
export function followChanges(listener: () => unknown): void {
  onChange = listener;
  for (const id of shownIds()) void follow(id);
}

/** Has the server fix the messages, asks about exactly those, and follows them. Resolves to whether it went ahead. */
export async function change(verb: Verb, choice: Choice, { mustAsk = true } = {}): Promise<boolean> {
  if (isBusy) return false;
  isBusy = true;
  try {
    say("Finding them…");
    const proposal = await post<Proposal>("propose", { verb, ...choice });
    say(proposal.count === 0 ? `Nothing is left to ${verb}.` : "");
    if (proposal.count === 0 || (mustAsk && !(await ask(proposal)))) return false;
    showProgress(await post<Progress>("confirm", { id: proposal.id }), true);
    void follow(proposal.id);
    return true;
  } catch (error) {
    say(reasonOf(error), "bad");
    return false;
  } finally {
    isBusy = false;
  }
}

function ask({ verb, count, causes, names, failures }: Proposal): Promise<boolean> {
  const answer = `${verbs[verb].name} ${counted(count, verbs[verb].noun)}`;
  const some = names.flatMap((name, index) => [index === 0 ? "" : ", ", text(cut(name, 40))]);
  const body = [
    ...causeList(causes, count),
    note(count === 1 ? "Its key or id: " : "Among their keys or ids: ", ...some),
    ...unread(failures),
    note(consequences[verb]),
  ];
  return confirmed({ title: `${answer}?`, body, answer, isFinal: verb === "discard" });
}

/** Looks grow rarer, since a message may wait for hours. */
async function follow(id: string): Promise<void> {
  const startedAt = Date.now();
  for (let seen = ""; isShown(id); ) {
    try {
      const progress = await get<Progress>(`progress?id=${id}`, AbortSignal.timeout(lookMs.answer));
      showProgress(progress);
      const isSettled = progress.phase === "ended" || (progress.phase === "following" && seen !== "following");
      if (isSettled) onChange();
      if (progress.phase === "ended") return;
      seen = progress.phase;
    } catch (error) {
      showProgress({ id, lost: reasonOf(error), isForgotten: isUnknown(error) });
      if (isUnknown(error)) return;
    }
    const restMs = Math.min(lookMs.most, lookMs.least + (Date.now() - startedAt) / 20);
    await new Promise((resolve) => setTimeout(resolve, restMs));
  }
}
