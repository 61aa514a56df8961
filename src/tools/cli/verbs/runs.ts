import { type RunState, runStates } from "../../../transports/port/runs.ts";
import { quoteArgument } from "../../system/address.ts";
import { newestRuns, runsWithId } from "../../system/runs.ts";
import { figure, oneLine } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption, type Options } from "../command.ts";
import { appOptions, argumentsOf, textAndDatabases, withApps } from "../databases.ts";
import { Failure, suggestion } from "../failure.ts";
import { runLines, runTable } from "../run-lines.ts";
import { print, printJson, tell, withProgress } from "../terminal.ts";

const runOptions: Options = {
  ...appOptions,
  workflow: { value: "NAME", short: "w", help: "Only of this workflow." },
  ...jsonOption,
};

export const runsList: Command = {
  usage: "[DATABASE...] [options]",
  summary: "List workflows' runs, newest first.",
  details: "Every filter that is given must match.",
  options: {
    ...runOptions,
    state: { value: "STATE", help: `Only in this state: ${runStates.join(", ")}.` },
    since: { value: "TIME", help: "Started at or after this time: 30m, 2h, 7d, or 2030-01-31T04:00 in UTC." },
    until: { value: "TIME", help: "Started before this time." },
    limit: { value: "NUMBER", help: "The most to list. Default: 50." },
  },
  async run(line): Promise<void> {
    const { own, databases } = argumentsOf(line);
    if (own.length > 0) {
      throw new Failure("usage", "Choose with --workflow or --state. For one run, use: wirepact runs show ID");
    }
    const [since, until] = [line.time("since"), line.time("until")];
    const filter = { workflow: line.text("workflow"), state: stateOf(line), since, until };
    const limit = line.number("limit", 50, { max: 100_000 });
    await withApps(line, databases, async (members) => {
      const { found, isComplete } = await withProgress("Searching", () => newestRuns(members, filter, limit));
      // A mistyped filter must not read as an all-clear.
      const isNarrowed = Object.values(filter).some((value) => value !== undefined);
      if (line.has("json")) printJson({ runs: found, isComplete });
      else if (found.length > 0) print(runTable(found));
      else tell(isNarrowed ? "No run matches. Without the filters, there may be some." : "No runs.");
      if (!isComplete) tell(`These are the newest ${figure(limit)}. For more, raise --limit or add a filter.`);
    });
  },
};

export const runsShow: Command = {
  usage: "ID [DATABASE...] [options]",
  summary: "Show a run, with its steps and what it waits for.",
  details: "Long values are cut short. --json has them whole.",
  options: runOptions,
  run: (line) =>
    withRuns(line, async (found) => {
      if (line.has("json")) printJson({ runs: found.map(({ run }) => run) });
      else print(found.map(({ run }) => runLines(run).join("\n")).join("\n\n"));
    }),
};

export const runsCancel: Command = {
  usage: "ID [DATABASE...] [options]",
  summary: "Ask a run to stop, so that it compensates.",
  details:
    "A running step finishes. The run's waits, or else its next step, then throw an error that its code may catch.",
  options: runOptions,
  run: (line) =>
    withRuns(line, async (found) => {
      const [{ member, run }] = found;
      if (found.length > 1) {
        const places = found.map((each) => `${each.run.workflow} in ${each.run.app}`).join(", ");
        throw new Failure("usage", `Several runs have this id: ${places}. Choose one with --workflow or --app.`);
      }
      const { app, workflow, id } = run;
      const subject = `Run ${quoteArgument(id)} of ${workflow} in ${app}`;
      if (!(await member.operator.runs.cancel(workflow, id))) {
        const hint = run.state === "failed" ? " It failed, so replay or discard its dead letter." : "";
        throw new Failure("failed", oneLine(`${subject} has ended, and cannot be cancelled.${hint}`));
      }
      if (line.has("json")) printJson({ app, workflow, id, isCancelRequested: true });
      else print(oneLine(`${subject} was asked to stop. It does so at its next turn, in a running app.`));
    }),
};

function stateOf(line: CommandLine): RunState | undefined {
  const typed = line.text("state")?.toLowerCase();
  const state = runStates.find((known) => known === typed);
  if (typed === undefined || state !== undefined) return state;
  throw new Failure("usage", `--state is one of: ${runStates.join(", ")}.${suggestion(typed, runStates)}`);
}

type Found = Awaited<ReturnType<typeof runsWithId>>[number];

/** Runs work on the runs that have the command line's id. */
function withRuns(line: CommandLine, work: (found: readonly [Found, ...Found[]]) => Promise<void>): Promise<void> {
  const { text: id, databases } = textAndDatabases(line);
  if (id === undefined) throw new Failure("usage", "Give a run's id. wirepact runs list shows them.");
  return withApps(line, databases, async (members) => {
    const workflow = line.text("workflow");
    const [first, ...others] = await runsWithId(members, id, workflow);
    if (first !== undefined) return work([first, ...others]);
    const what = workflow === undefined ? "run" : `run of ${quoteArgument(workflow)}`;
    throw new Failure(
      "noMatch",
      `No ${what} has the id ${quoteArgument(id)}. It has not started, or is no longer kept.`,
    );
  });
}
