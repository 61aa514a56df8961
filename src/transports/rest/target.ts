import { quote, WirepactError } from "../../contract/errors.ts";
import { decoded, escapesOf, isDotSegment, segmentsOf } from "./spelling.ts";

/** The texts that a request gives for each name, in order. */
export type Parameters = Map<string, string[]>;

const maxQueryValues = 1000;

export interface Target {
  /** All that came before the query, as it was sent. */
  readonly sent: string;
  /** Where the path leads, once its dot segments are resolved. Nothing is decoded. */
  readonly segments: readonly string[];
  readonly query: string;
}

/** Reads a request's target. A proxy may send its scheme and host, and URL parsers take a backslash for a slash. */
export function readTarget(target: string): Target {
  // Node gives each byte as one character.
  const ascii = target.replace(/[^!-~]/g, (character) => escapesOf([character.charCodeAt(0) & 0xff]));
  const [, path = "", query = ""] = /^([^?#]*)\??([^#]*)/.exec(ascii) ?? [];
  const segments: string[] = [];
  for (const segment of segmentsOf(path.replaceAll("\\", "/")).slice(path.startsWith("/") ? 0 : 2)) {
    if (!isDotSegment(segment)) segments.push(segment);
    else if (decoded(segment) === "..") segments.pop();
  }
  return { sent: target.includes("#") ? target : (target.split("?", 1)[0] as string), segments, query };
}

/** URLSearchParams is not used, since it silently replaces what it cannot decode. */
export function readQuery(query: string): Parameters {
  const parameters: Parameters = new Map();
  const pairs = query.split("&").filter((pair) => pair !== "");
  if (pairs.length > maxQueryValues) {
    throw new WirepactError("too_large", `The query has more than ${maxQueryValues} values. Send them in a body.`);
  }
  for (const pair of pairs) {
    const [key = "", ...value] = pair.replaceAll("+", " ").split("=");
    const name = decodeParameter(key, key).replace(/\[\]$/, "");
    if (name === "__proto__") throw new WirepactError("malformed", 'The query has a "__proto__" key.');
    const texts = parameters.get(name) ?? [];
    texts.push(decodeParameter(name, value.join("=")));
    parameters.set(name, texts);
  }
  return parameters;
}

export function decodeParameter(name: string, text: string): string {
  const value = decoded(text);
  if (value !== undefined) return value;
  throw new WirepactError(
    "malformed",
    `The parameter ${quote(name)} is not percent-encoded UTF-8. Write "%" as "%25".`,
  );
}
