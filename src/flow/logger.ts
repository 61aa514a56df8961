import { messageOf } from "../contract/errors.ts";
import { isAnyError } from "../contract/kinds.ts";
import { recover } from "./maybe.ts";

export type LogFields = Readonly<Record<string, unknown>>;

/** The part of pino's interface that Wirepact calls. An error is passed as the field `err`. */
export interface Logger {
  debug(fields: LogFields, message: string): void;
  info(fields: LogFields, message: string): void;
  warn(fields: LogFields, message: string): void;
  error(fields: LogFields, message: string): void;
}

/** The default logger: warnings and errors, one JSON object a line, on stderr. */
export const stderrLogger: Logger = {
  debug(): void {},
  info(): void {},
  warn: (fields, message) => write("warn", fields, message),
  error: (fields, message) => write("error", fields, message),
};

/**
 * A logger that adds the same fields to every line, and never fails its caller. A line that the user's logger throws on,
 * as one may on a circular error, goes to stderr instead.
 */
export function withFields(logger: Logger, shared: LogFields): Logger {
  const at =
    (level: keyof Logger) =>
    (own: LogFields, message: string): void => {
      const fields = { ...shared, ...own };
      const rescue = (failure: unknown): void =>
        stderrLogger[level]({ ...fields, loggerFailed: messageOf(failure) }, message);
      void recover(() => logger[level](fields, message), rescue);
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

function write(level: string, { err, ...fields }: LogFields, msg: string): void {
  const line = JSON.stringify({ level, time: new Date().toISOString(), msg, ...fields, err: describe(err, 3) });
  // JSON leaves these characters bare, and terminals act on them.
  const safe = line.replace(
    /[\u007f-\u009f\u2028\u2029]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  process.stderr.write(`${safe}\n`);
}

/** Only the standard members of an error are logged: drivers hang queries and credentials on the others. */
function describe(error: unknown, depth: number): unknown {
  if (error === undefined || depth === 0) return undefined;
  if (!isAnyError(error)) return typeof error === "object" ? "(not an Error)" : String(error);
  const { name, message, stack, code, cause } = error as NodeJS.ErrnoException;
  return { type: name, code: code && String(code), message, stack, cause: describe(cause, depth - 1) };
}
