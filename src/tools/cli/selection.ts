import { quoteArgument } from "../system/address.ts";
import type { Selection } from "../system/messages.ts";
import type { CommandLine, Options } from "./command.ts";
import { appOptions } from "./databases.ts";
import { Failure } from "./failure.ts";

const textFilters = {
  event: { field: "event", value: "NAME", help: "Of this event." },
  group: { field: "group", value: "NAME", help: "That this group gave up on." },
  destination: { field: "destination", value: "APP", help: "That could not be sent to this app." },
  key: { field: "key", value: "KEY", help: "With this partition key." },
  "message-id": { field: "messageId", value: "ID", help: "With this message id." },
  "correlation-id": { field: "correlationId", value: "ID", help: "With this correlation id." },
  contains: { field: "contains", value: "TEXT", help: "With exactly this text anywhere in the body or headers." },
  reason: { field: "reason", value: "TEXT", help: "Whose reason has this text, in any letter case." },
  cause: { field: "cause", value: "ID", help: "Of this cause, as wirepact dead causes lists them." },
} as const;

export const selectionOptions: Options = {
  ...appOptions,
  ...textFilters,
  since: { value: "TIME", help: "Dead at or after this time: 30m, 2h, 7d, or 2030-01-31T04:00 in UTC." },
  until: { value: "TIME", help: "Dead before this time." },
};

export const textHelp =
  "TEXT is a dead letter's id, a message's id or correlation id, the name of its event or group,\n" +
  "or whole words of its key, headers, data or error.\n" +
  "Every filter that is given must match too.";

/** The filters that a command line gives, and no others. */
export function filtersOf(line: CommandLine): Selection {
  const texts = Object.entries(textFilters).map(([name, { field }]) => [field, line.text(name)]);
  const times = ["since", "until"].map((name) => [name, line.time(name)]);
  return Object.fromEntries([...texts, ...times].filter(([, value]) => value !== undefined));
}

export function noMatch(text: string | undefined): Failure {
  if (text === undefined) return new Failure("noMatch", "No dead letter matches.");
  return new Failure(
    "noMatch",
    `No dead letter matches ${quoteArgument(text)}. If it still waits, wirepact inspect finds it.`,
  );
}
