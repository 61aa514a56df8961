import { randomBytes } from "node:crypto";
import { type Command, jsonOption } from "../command.ts";
import { Failure } from "../failure.ts";
import { print, printJson } from "../terminal.ts";

export const keygen: Command = {
  usage: "[options]",
  summary: "Print a new random key for mesh().",
  options: jsonOption,
  async run(line): Promise<void> {
    if (line.positionals.length > 0) throw new Failure("usage", "It takes no arguments.");
    const key = randomBytes(32).toString("base64url");
    if (line.has("json")) printJson({ key });
    else print(key);
  },
};
