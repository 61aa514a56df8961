import { isSameValue } from "../../../codec/values.ts";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { recover } from "../../../flow/maybe.ts";
import { decoded } from "../../../http/mounting/spelling.ts";
import { shapeOf } from "../../kit/declared/declared.ts";
import { anything, type Form, objectsIn } from "../../kit/declared/shape.ts";
import type { Assemble } from "../../port/calls.ts";
import type { Endpoint } from "../routing/router.ts";
import { isEventGate } from "../serving/event-gate.ts";
import { hasDates, isRecord, reviveDates } from "./dates.ts";
import { objectsFor, readMembers } from "./parameters.ts";
import { decodeParameter, type Parameter, readQuery } from "./query.ts";
import { standsFor } from "./readings.ts";

/**
 * Makes a request's input from its path, query and body, by the types that its schema declares. It throws for a URL
 * that cannot be read, and gives `undefined` where the body is the input as it is.
 */
export function assemblerOf(
  endpoint: Endpoint,
  segments: readonly string[],
  query: string,
  version: string | undefined,
): Assemble | undefined {
  const { target, parameters } = endpoint;
  const schema = isEventGate(target) ? target.schemaOf(version) : target.operation.input;
  const shape = schema === undefined ? anything : shapeOf(schema);
  const forms = shape();
  const isField = (name: string): boolean => objectsIn(forms).some(({ fields }) => fields.has(name));
  const isDated = hasDates(shape);
  if (parameters === undefined) {
    if (query !== "") refuseFields(query, isField);
    return isDated ? (body, parse) => parse(reviveDates(body, forms, "")) : undefined;
  }
  const url = readQuery(query, isField);
  for (const [name, index] of parameters) {
    const text = decodeParameter(name, segments[index] as string);
    const { texts } = url.member(name);
    if (texts.some((other) => other !== text)) throw conflict(name, "the path and the query");
    texts.splice(0, texts.length, text);
  }
  const inPath = parameters.map(([name]) => name);
  return (body, parse) => {
    if (url.members.size > 0) return parse(join(url, inPath, forms, body));
    if (body !== undefined) return parse(isDated ? reviveDates(body, forms, "") : body);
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

function join(url: Parameter, inPath: readonly string[], forms: readonly Form[], body: unknown = {}): unknown {
  if (!isRecord(body)) {
    throw new WirepactError(
      "invalid_argument",
      "The body must be an object, since the URL's parameters are added to it.",
    );
  }
  const objects = objectsFor(url, forms, "", { body, inPath });
  reviveDates(body, objects, "");
  const members = readMembers(url, objects, "");
  for (const [name, value] of members) {
    if (!Object.hasOwn(body, name) || isSameValue(value, body[name])) continue;
    // Where the field's type is open, the URL's "7" is the body's 7.
    if (typeof value !== "string" || !standsFor(value, body[name])) throw conflict(name, "the URL and the body");
  }
  return { ...Object.fromEntries(members), ...body };
}

/** A standard path's query is left to gateways, unless it was plainly meant as input. */
function refuseFields(query: string, isField: (name: string) => boolean): void {
  const names = query.split("&").map((pair) => decoded(pair.split("=", 1)[0] as string) ?? "");
  const field = names.flatMap((name) => [name, ...name.split("[", 1), ...name.split(/[.[]/, 1)]).find(isField);
  if (field === undefined) return;
  const message = `${quote(field)} is in the query, but this path takes its input from the body. Move it there.`;
  throw new WirepactError("invalid_argument", message);
}

function conflict(name: string, places: string): WirepactError {
  return new WirepactError("invalid_argument", `${quote(name)} has different values in ${places}. Give it once.`);
}
