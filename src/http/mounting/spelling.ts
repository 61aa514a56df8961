/* The one way to write a path. Browsers load this file. */

const unreserved = /^[\w.~-]*$/;
const utf8 = new TextEncoder();

/** Splits a path or a route, and leaves out the empty segments of doubled and trailing slashes. */
export function segmentsOf(path: string): string[] {
  return path.split("/").filter((segment) => segment !== "");
}

export function pathOf(segments: readonly string[]): string {
  return segments.reduce((path, segment) => `${path}/${segment}`, "");
}

/**
 * A segment as RFC 3986 normalises it: with no escape of a letter, a digit or "-._~", with capitals in the other
 * escapes, and with an escape for whatever a path cannot hold. It decodes to the same text as before.
 */
export function canonicalSegment(segment: string): string {
  if (unreserved.test(segment)) return segment;
  const escaped = segment.replace(/[^\w.~!$&'()*+,;=:@%-]/gu, (character) => escapesOf(utf8.encode(character)));
  // Beside a stray "%", a decoded digit could make a new escape.
  if (decoded(escaped) === undefined) return escaped;
  return escaped.replace(/%[\da-f]{2}/gi, (sequence) => {
    const character = String.fromCharCode(Number.parseInt(sequence.slice(1), 16));
    return unreserved.test(character) ? character : sequence.toUpperCase();
  });
}

/** The form in which two spellings of a fixed segment are equal. */
export function foldSegment(segment: string): string {
  return (decoded(segment) ?? segment).toLowerCase();
}

export function isDotSegment(segment: string): boolean {
  return /^(\.|%2e){1,2}$/i.test(segment);
}

export function escapesOf(bytes: Iterable<number>): string {
  return Array.from(bytes, (byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`).join("");
}

export function decoded(text: string): string | undefined {
  try {
    return text.includes("%") ? decodeURIComponent(text) : text;
  } catch {
    return undefined;
  }
}
