import { isTurnName } from "../../../contract/event.ts";
import { limitName } from "../../../durable/operator/limits.ts";
import type { Status } from "../../../durable/ports/reports.ts";
import { concernsOf, isRoutine, queuesOf, sentenceOf } from "../../system/reading.ts";
import { counted, oneLine, span } from "../../system/words.ts";
import { type Command, jsonOption } from "../command.ts";
import { appOptions, withApps } from "../databases.ts";
import { exitCodes } from "../failure.ts";
import { runCountLines } from "../run-lines.ts";
import { scheduleLines } from "../schedules.ts";
import { table } from "../table.ts";
import { print, printJson, withProgress } from "../terminal.ts";

interface Report extends Status {
  readonly database: string;
  readonly concerns: readonly string[];
}

export const status: Command = {
  usage: "[DATABASE...] [options]",
  summary: "Show what waits in each app, and what needs attention.",
  options: {
    ...appOptions,
    ...jsonOption,
    exact: { help: "Count all of a large backlog, which is slower." },
    check: { help: "Exit with 4 if anything needs attention." },
  },
  run: (line) =>
    withApps(line, line.positionals, async (members) => {
      const apps: Report[] = [];
      for (const { app, database, operator } of members) {
        const found = await withProgress(`Counting in ${app}`, () => operator.status({ exact: line.has("exact") }));
        apps.push({ ...found, database, concerns: concernsOf(found) });
      }
      const concerns = apps.flatMap(({ app, concerns }) => concerns.map((concern) => `  ${app}: ${oneLine(concern)}`));
      if (line.has("json")) printJson({ apps });
      else if (apps.length === 0) print("No app has started on this database yet.");
      else
        print([
          ...apps.flatMap(describe),
          concerns.length > 0 ? "Needs attention:" : "Nothing needs attention.",
          ...concerns,
        ]);
      return line.has("check") && concerns.length > 0 ? exitCodes.needsAttention : exitCodes.done;
    }),
};

function describe(report: Report): string[] {
  const { app, database, instances, deadLetters } = report;
  const rows = queuesOf(report).map(({ place, waiting, oldestAgeMs, note, events }) => [
    ...[place, waiting, span(oldestAgeMs)],
    ...[note, events.join(", ")],
  ]);
  return [
    `${app} (${database}): ${counted(instances, "live instance")}, ${counted(deadLetters, "dead letter")}`,
    ...table(["WHERE", "WAITING", "OLDEST", "STATE", "SUBSCRIBES TO"], rows, "  "),
    ...report.slots
      .filter(({ event }) => !isTurnName(event))
      .map(({ event, waiting }) => `  ${oneLine(event)}: ${counted(waiting, "message")} in slots`),
    ...report.groups.flatMap(({ group, limits = [] }) =>
      limits.map((each) => `  Group ${group} limits ${each.event} to ${limitName(each)}: ${each.waiting} waiting.`),
    ),
    ...scheduleLines(report.schedules),
    ...runCountLines(report.runs),
    ...report.holds.filter(isRoutine).map((hold) => `  ${oneLine(sentenceOf(hold))}`),
    "",
  ];
}
