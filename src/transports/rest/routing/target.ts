import { decoded, escapesOf, isDotSegment, segmentsOf } from "../../../http/mounting/spelling.ts";

export interface Target {
  /** All that came before the query, as it was sent. */
  readonly sent: string;
  /** Where the path leads, once its dot segments are resolved. Nothing is decoded. */
  readonly segments: readonly string[];
  readonly query: string;
}

/** A path with nothing to resolve: no query, escape, empty segment or dot segment. */
const plainPath = /^(?:\/[\w~-][\w.~-]*)+$/;

/** Reads a request's target. A proxy may send its scheme and host, and URL parsers take a backslash for a slash. */
export function readTarget(target: string): Target {
  if (plainPath.test(target)) return { sent: target, segments: target.slice(1).split("/"), query: "" };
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
