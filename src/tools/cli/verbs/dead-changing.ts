import { messageOf } from "../../../contract/errors.ts";
import { pause } from "../../../flow/waiting.ts";
import { type Chosen, change, chosenOf, fatesOf, tallyOf } from "../../system/changing.ts";
import type { StoredApp } from "../../system/database.ts";
import { deadLettersOf, type Selection, shown } from "../../system/messages.ts";
import { doneSentence, type Fate, type Fates, fatesSentence, obstaclesOf, verbs } from "../../system/outcomes.ts";
import type { Shown } from "../../system/reading.ts";
import { counted, figure } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { argumentsOf, withApps } from "../databases.ts";
import { tableOf } from "../describe.ts";
import { exitCodes, Failure } from "../failure.ts";
import { filtersOf, noMatch, selectionOptions, textHelp } from "../selection.ts";
import { confirm, print, printJson, tell, withProgress } from "../terminal.ts";

type Verb = "replay" | "discard";

interface Letter extends Chosen {
  readonly member: StoredApp;
  /** It was given by its own id. */
  readonly isNamed: boolean;
  /** Only the first few are kept whole. */
  readonly sample: Shown | undefined;
}

const maxSamples = 10;
const waitMs = 60_000;

const options = {
  ...selectionOptions,
  all: { help: "Every dead letter, when there is no TEXT and no filter." },
  "dry-run": { short: "n", help: "Show what would be changed, and change nothing." },
  yes: { short: "y", help: "Do not ask first." },
  ...jsonOption,
};

export const deadReplay: Command = {
  usage: "[TEXT...] [DATABASE...] [options]",
  summary: "Queue dead letters again, for the group or app that gave up.",
  details: `${textHelp}\nIt asks first if a search finds more than one message.`,
  options: { ...options, wait: { help: "Follow them for up to a minute. Exit with 4 if any still waits or is dead." } },
  run: (line) => run("replay", line),
};

export const deadDiscard: Command = {
  usage: "[TEXT...] [DATABASE...] [options]",
  summary: "Delete dead letters for good.",
  details: `${textHelp}\nIt asks first unless each is given by its own id.`,
  options,
  run: (line) => run("discard", line),
};

async function run(verb: Verb, line: CommandLine): Promise<number> {
  const { own: texts, databases } = argumentsOf(line);
  const filters = filtersOf(line);
  const isNarrowed = texts.length + Object.keys(filters).length > 0;
  if (!isNarrowed && !line.has("all")) throw new Failure("usage", `Say what to ${verb}: an id, a filter or --all.`);
  if (isNarrowed && line.has("all")) throw new Failure("usage", "--all cannot go with a text or a filter.");

  return withApps(line, databases, async (members) => {
    const chosen = await withProgress("Searching", (report) => choose(members, texts, filters, report));
    const isDry = line.has("dry-run");
    const mustAsk = !isDry && !line.has("yes") && isRisky(verb, chosen);
    const letters = counted(chosen.length, "dead letter");
    if (mustAsk) {
      tell(previewOf(chosen));
      if (verb === "replay") await confirm(`This would replay ${letters}.`, "yes");
      else await confirm(`This would delete ${letters} for good.`, String(chosen.length));
    }
    const changed = isDry ? 0 : await apply(verb, chosen);
    const missed = chosen.length - changed;
    const isReplayed = !isDry && verb === "replay";
    if (isReplayed) await warnOfObstacles(chosen);
    const isFollowed = isReplayed && (line.has("wait") || missed > 0);
    const fates = isFollowed ? await follow(chosen, line.has("wait") ? waitMs : 0) : undefined;
    if (line.has("json")) printJson({ matched: chosen.length, changed, ids: chosen.map(({ id }) => id), fates });
    else if (isDry) print([...previewOf(chosen), `This would ${verb} ${letters}.`]);
    else {
      const ending = fates === undefined ? [] : [fatesSentence(fates, missed)];
      print([...(mustAsk ? [] : previewOf(chosen)), doneSentence(verb, changed, chosen.length), ...ending]);
    }
    const isUnfinished = fates !== undefined && line.has("wait") && fates.dead + fates.waiting > 0;
    return isUnfinished ? exitCodes.needsAttention : exitCodes.done;
  });
}

async function choose(
  members: readonly StoredApp[],
  texts: readonly string[],
  filters: Selection,
  report: (activity: string) => void,
): Promise<Letter[]> {
  const chosen = new Map<string, Letter>();
  async function add(selection: Selection): Promise<boolean> {
    let hasFound = false;
    for (const [index, member] of members.entries()) {
      for await (const found of deadLettersOf(member, { ...filters, ...selection })) {
        const sample = chosen.size < maxSamples ? shown(found) : undefined;
        chosen.set(`${index} ${found.id}`, { ...chosenOf(found), member, sample, isNamed: "id" in selection });
        report(`Found ${figure(chosen.size)}`);
        hasFound = true;
      }
    }
    return hasFound;
  }
  if (texts.length === 0 && !(await add({}))) throw noMatch(undefined);
  for (const text of texts) {
    if (!(await add({ id: text.trim().toLowerCase() })) && !(await add({ search: text }))) throw noMatch(text);
  }
  return [...chosen.values()];
}

function isRisky(verb: Verb, chosen: readonly Letter[]): boolean {
  if (chosen.every(({ isNamed }) => isNamed)) return false;
  return verb === "discard" || new Set(chosen.map(({ messageId }) => messageId)).size > 1;
}

function previewOf(chosen: readonly Letter[]): string[] {
  const samples = chosen.flatMap(({ sample }) => sample ?? []);
  const more = chosen.length - samples.length;
  return [...tableOf(samples), ...(more > 0 ? [`… and ${figure(more)} more.`] : [])];
}

function byApp(chosen: readonly Letter[]): [StoredApp, Letter[]][] {
  const members = [...new Set(chosen.map(({ member }) => member))];
  return members.map((member) => [member, chosen.filter((letter) => letter.member === member)]);
}

async function apply(verb: Verb, chosen: readonly Letter[]): Promise<number> {
  let done = 0;
  const total = figure(chosen.length);
  await withProgress(verbs[verb].doing, async (report) => {
    for (const [member, letters] of byApp(chosen)) {
      await change(verb, member, letters, (_, changed) => {
        done += changed;
        report(`${verbs[verb].done} ${figure(done)} of ${total}`);
      });
    }
  }).catch((error: unknown) => {
    throw new Failure("failed", `Stopped after ${figure(done)} of ${total}. ${messageOf(error)}`);
  });
  return done;
}

async function warnOfObstacles(chosen: readonly Letter[]): Promise<void> {
  for (const [{ operator }, letters] of byApp(chosen)) {
    for (const obstacle of obstaclesOf(await operator.status(), letters)) tell(obstacle);
  }
}

function follow(chosen: readonly Letter[], forMs: number): Promise<Fates> {
  const fates = new Map<Chosen, Fate>();
  const end = performance.now() + forMs;
  return withProgress("Following", async (report) => {
    for (let pending = chosen; ; await pause(250)) {
      for (const [member, letters] of byApp(pending)) {
        for (const [letter, fate] of await fatesOf(member, letters)) fates.set(letter, fate);
      }
      pending = pending.filter((letter) => fates.get(letter)?.state === "waiting");
      if (pending.length === 0 || performance.now() >= end) return tallyOf(fates.values());
      report(`Following ${figure(pending.length)}`);
    }
  });
}
