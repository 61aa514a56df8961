import { messageOf } from "../../../contract/errors.ts";
import type { StoredApp } from "../../system/database.ts";
import { change, deadLettersOf, type Selection } from "../../system/messages.ts";
import type { Shown } from "../../system/reading.ts";
import { counted, figure } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { argumentsOf, withApps } from "../databases.ts";
import { tableOf } from "../describe.ts";
import { Failure } from "../failure.ts";
import { filtersOf, noMatch, selectionOptions, textHelp } from "../selection.ts";
import { confirm, print, printJson, tell, withProgress } from "../terminal.ts";

type Verb = "replay" | "discard";

interface Chosen extends Pick<Shown, "messageId" | "lane" | "stage"> {
  readonly member: StoredApp;
  readonly id: string;
  /** It was given by its own id. */
  readonly isNamed: boolean;
  /** Only the first few are kept whole. */
  readonly sample: Shown | undefined;
}

const maxSamples = 10;
const words = {
  replay: { doing: "Replaying", done: "Replayed" },
  discard: { doing: "Discarding", done: "Discarded" },
} as const;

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
  options,
  run: (line) => run("replay", line),
};

export const deadDiscard: Command = {
  usage: "[TEXT...] [DATABASE...] [options]",
  summary: "Delete dead letters for good.",
  details: `${textHelp}\nIt asks first unless each is given by its own id.`,
  options,
  run: (line) => run("discard", line),
};

async function run(verb: Verb, line: CommandLine): Promise<void> {
  const { own: texts, databases } = argumentsOf(line);
  const filters = filtersOf(line);
  const isNarrowed = texts.length + Object.keys(filters).length > 0;
  if (!isNarrowed && !line.has("all")) throw new Failure("usage", `Say what to ${verb}: an id, a filter or --all.`);
  if (isNarrowed && line.has("all")) throw new Failure("usage", "--all cannot go with a text or a filter.");

  await withApps(line, databases, async (members) => {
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
    if (line.has("json")) printJson({ matched: chosen.length, changed, ids: chosen.map(({ id }) => id) });
    else if (isDry) print([...previewOf(chosen), `This would ${verb} ${letters}.`]);
    else print([...(mustAsk ? [] : previewOf(chosen)), `${words[verb].done} ${counted(changed, "dead letter")}.`]);
    if (!isDry && changed < chosen.length) tell(`${figure(chosen.length - changed)} had gone in the meantime.`);
    if (!isDry && verb === "replay") await warnOfIdle(chosen);
  });
}

/** All are chosen before any is changed, so one that is replayed and dies again is not met twice. */
async function choose(
  members: readonly StoredApp[],
  texts: readonly string[],
  filters: Selection,
  report: (activity: string) => void,
): Promise<Chosen[]> {
  const chosen = new Map<string, Chosen>();
  async function add(selection: Selection): Promise<boolean> {
    let hasFound = false;
    for (const [index, member] of members.entries()) {
      for await (const message of deadLettersOf(member, { ...filters, ...selection })) {
        const { id = "", messageId, stage, lane } = message;
        const sample = chosen.size < maxSamples ? message : undefined;
        chosen.set(`${index} ${id}`, { member, id, messageId, stage, lane, sample, isNamed: "id" in selection });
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

function isRisky(verb: Verb, chosen: readonly Chosen[]): boolean {
  if (chosen.every(({ isNamed }) => isNamed)) return false;
  return verb === "discard" || new Set(chosen.map(({ messageId }) => messageId)).size > 1;
}

function previewOf(chosen: readonly Chosen[]): string[] {
  const samples = chosen.flatMap(({ sample }) => sample ?? []);
  const more = chosen.length - samples.length;
  return [...tableOf(samples), ...(more > 0 ? [`… and ${figure(more)} more.`] : [])];
}

function apply(verb: Verb, chosen: readonly Chosen[]): Promise<number> {
  let done = 0;
  const total = figure(chosen.length);
  return withProgress(words[verb].doing, (report) =>
    change(verb, chosen, (count) => {
      done = count;
      report(`${words[verb].done} ${figure(done)} of ${total}`);
    }),
  ).catch((error: unknown) => {
    throw new Failure("failed", `Stopped after ${figure(done)} of ${total}. ${messageOf(error)}`);
  });
}

/** A replay only queues. Someone who expects it to run should hear at once that it cannot. */
async function warnOfIdle(chosen: readonly Chosen[]): Promise<void> {
  for (const member of new Set(chosen.map((letter) => letter.member))) {
    const { app, instances, groups } = await member.operator.status();
    const lanes = chosen.flatMap((letter) => (letter.member === member && letter.stage === "inbox" ? letter.lane : []));
    const idle = [...new Set(lanes)].filter((lane) => !groups.find(({ group }) => group === lane)?.instances);
    if (instances === 0) tell(`No instance of ${app} is running. The replay waits for one.`);
    else for (const group of idle) tell(`No instance of ${app} handles group ${group}. The replay waits for one.`);
  }
}
