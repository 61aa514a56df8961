import { canonicalSegment, decoded, segmentsOf } from "./spelling.ts";

/** The segments of a path that lead to where a framework has mounted the handler. */
export interface Prefix {
  /** Each in its canonical spelling, or `undefined` for a parameter. */
  readonly segments: readonly (string | undefined)[];
  /** Whether the framework has said how the prefix was written. */
  readonly isDeclared: boolean;
}

const noPrefix: Prefix = { segments: [], isDeclared: true };

/** What comes before the wildcard, in a route of Fastify or Hono such as "/api/*". */
export function declaredPrefix(route = ""): Prefix {
  const segments = segmentsOf(route);
  const before = segments.slice(0, Math.max(0, segments.indexOf("*")));
  return { segments: before.map((text) => (/[:*]/.test(text) ? undefined : canonicalSegment(text))), isDeclared: true };
}

/**
 * Express matches a prefix in any letter case, and tells only what is left of the URL and the values of parameters.
 * So the rest of the prefix is taken to be in lower case.
 */
export function matchedPrefix(target: string, rest: string, parameters: object = {}): Prefix {
  if (target === rest) return noPrefix;
  const [whole, left] = [sentSegments(target), sentSegments(rest)];
  const values: unknown[] = Object.values(parameters).flat();
  const fromTheRight = whole.slice(0, Math.max(0, whole.length - left.length)).reverse();
  const segments = fromTheRight.map((text) => {
    const index = values.indexOf(decoded(text));
    if (index < 0) return canonicalSegment(canonicalSegment(text).toLowerCase());
    values.splice(index, 1);
    return undefined;
  });
  return { segments: segments.reverse(), isDeclared: false };
}

function sentSegments(target: string): string[] {
  const segments = segmentsOf(target.replace(/[?#].*/s, ""));
  return target.startsWith("/") ? segments : segments.slice(2);
}
