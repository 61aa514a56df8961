import { isSameValue } from "../../codec/values.ts";
import { hasCode, type Issue, quote, WirepactError } from "../../contract/errors.ts";
import { type MaybePromise, recover } from "../../flow/maybe.ts";
import type { Incoming } from "../port/calls.ts";
import { readingsOf } from "./readings.ts";
import type { Endpoint } from "./router.ts";
import { decodeParameter, type Parameters, readQuery } from "./target.ts";

/*
 * A Standard Schema cannot be asked for a field's type, so it is asked to judge. Each parameter is offered as its
 * text, and moves on to its next reading only while the schema objects to it. So "007" stays text where text will do.
 */

type Parse = (input: unknown) => MaybePromise<unknown>;

interface Field {
  readonly name: string;
  readonly readings: readonly unknown[];
  /** The reading on offer. */
  index: number;
  /** The schema's objection to each reading so far. */
  readonly objections: Issue[];
}

const maxParses = 64;

/** Makes the input of an `http:` route from its path, query and body. It throws for a URL that cannot be read. */
export function assemblerOf(endpoint: Endpoint, segments: readonly string[], query: string): Incoming["assemble"] {
  const parameters = readQuery(query);
  for (const [name, index] of endpoint.parameters ?? []) {
    const text = decodeParameter(name, segments[index] as string);
    if (parameters.get(name)?.some((other) => other !== text)) throw conflict(name, "the path and the query");
    parameters.set(name, [text]);
  }
  return (body, parse) => {
    if (parameters.size > 0) return search(body, fieldsOf(parameters, body), parse);
    if (body !== undefined) return parse(body);
    // With nothing given, an object of optional fields is empty, not missing.
    return recover(
      () => parse({}),
      (error) =>
        recover(
          () => parse(undefined),
          () => Promise.reject(error),
        ),
    );
  };
}

function fieldsOf(parameters: Parameters, body: unknown = {}): Field[] {
  if (Object.prototype.toString.call(body) !== "[object Object]") {
    throw new WirepactError(
      "invalid_argument",
      "The body must be an object, since the URL's parameters are added to it.",
    );
  }
  const members = body as Record<string, unknown>;
  return [...parameters].flatMap(([name, texts]) => {
    const readings = readingsOf(texts);
    if (!Object.hasOwn(members, name)) return { name, readings, index: 0, objections: [] };
    if (readings.some((reading) => isSameValue(reading, members[name]))) return [];
    throw conflict(name, "the URL and the body");
  });
}

async function search(body: unknown, fields: readonly Field[], parse: Parse): Promise<unknown> {
  const offer = (): MaybePromise<unknown> =>
    parse({
      ...(body as object),
      ...Object.fromEntries(fields.map((field) => [field.name, field.readings[field.index]])),
    });
  /** The readings on offer when the schema first objected to the input as a whole, as a union or a refinement does. */
  let atWholeObjection: number[] | undefined;
  for (let count = 0; count < maxParses; count++) {
    try {
      return await offer();
    } catch (error) {
      if (!hasCode(error, "invalid_data")) throw error;
      const issues = error.issues ?? [];
      if (atWholeObjection === undefined) {
        if (fields.filter((field) => moveOn(field, issues)).length > 0) continue;
        if (!issues.every(({ path }) => path === "")) throw error;
        atWholeObjection = fields.map((field) => field.index);
      }
      if (!nextCombination(fields)) break;
    }
  }
  for (const [position, field] of fields.entries()) field.index = atWholeObjection?.[position] ?? field.index;
  return offer();
}

/** Once every reading has been refused, the field rests on the one whose objection is the most use to the caller. */
function moveOn(field: Field, issues: readonly Issue[]): boolean {
  const { name, readings, objections } = field;
  const issue = issues.find(({ path }) => path === name || path.startsWith(`${name}.`));
  if (issue === undefined || objections.length === readings.length) return false;
  objections.push(issue);
  field.index = objections.length < readings.length ? objections.length : objections.indexOf(mostTelling(field));
  return true;
}

/** Objections to a wrong type are worded alike. The odd one out is about the value: "too big", not "not a number". */
function mostTelling({ name, objections }: Field): Issue {
  const inside = objections.filter(({ path }) => path !== name);
  const rivals = inside.length > 0 ? inside : objections;
  const likeness = (issue: Issue): number =>
    Math.max(0, ...rivals.map((other) => (other === issue ? 0 : sharedLength(issue.message, other.message))));
  return rivals.reduce((best, issue) => (likeness(issue) < likeness(best) ? issue : best));
}

function sharedLength(left: string, right: string): number {
  let length = 0;
  while (length < left.length && left[length] === right[length]) length++;
  return length;
}

/** Counts through the readings like an odometer. Returns false once it has gone all the way round. */
function nextCombination(fields: readonly Field[]): boolean {
  return fields.some((field) => {
    field.index = (field.index + 1) % field.readings.length;
    return field.index > 0;
  });
}

function conflict(name: string, places: string): WirepactError {
  return new WirepactError("invalid_argument", `${quote(name)} has different values in ${places}. Give it once.`);
}
