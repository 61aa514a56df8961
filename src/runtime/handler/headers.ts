import { quote, WirepactError } from "../../contract/errors.ts";
import { type Headers, limits } from "../../transports/port/message.ts";

export const noHeaders: Headers = Object.freeze({});

const namePattern = /^[a-z0-9][a-z0-9._-]*$/;
const valuePattern = /^[ -~]*$/;
/** These would change how HTTP or gRPC frames the message, so they could not mean the same everywhere. */
const reserved =
  /^(wirepact-|grpc-|content-(type|length|encoding)$|(host|connection|keep-alive|transfer-encoding|te|trailer|upgrade|expect)$)|-bin$/;

/** Adds a user's headers to others, in lower case, and throws `invalid_argument` for any that could not travel. */
export function withUserHeaders(base: Headers, given: Headers | undefined): Headers {
  if (given === undefined) return base;
  // The entries of a Map or a fetch Headers are not its members, and would be left out silently.
  if (Object.prototype.toString.call(given) !== "[object Object]") {
    throw new WirepactError(
      "invalid_argument",
      "headers must be a plain object. Use Object.fromEntries() to make one.",
    );
  }
  const added: Record<string, string> = {};
  let bytes = 0;
  for (const [spelling, value] of Object.entries(given)) {
    if (value === undefined) continue;
    const name = spelling.toLowerCase();
    if (!namePattern.test(name)) throw refusal(spelling, 'has a name that is not letters, digits, ".", "_" and "-"');
    if (reserved.test(name)) throw refusal(spelling, "has a reserved name. Choose another");
    if (Object.hasOwn(added, name)) throw refusal(spelling, "is given twice, in different letter case");
    if (typeof value !== "string" || !valuePattern.test(value)) {
      throw refusal(spelling, "must be a string of printable ASCII, with no line break. Encode the value");
    }
    added[name] = value.trim();
    bytes += name.length + value.length;
  }
  if (bytes > limits.headerBytes) {
    throw new WirepactError("too_large", `The headers take ${bytes} bytes, and the limit is ${limits.headerBytes}.`);
  }
  return { ...base, ...added };
}

function refusal(name: string, what: string): WirepactError {
  return new WirepactError("invalid_argument", `The header ${quote(name)} ${what}.`);
}
