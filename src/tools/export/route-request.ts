import { json } from "../../codec/json.ts";
import { tagOf, textOf } from "../../transports/kit/declared/json-schema.ts";
import { type Json, mapParts, type Schemas } from "./schemas.ts";

/** One of the objects that an input may be. */
interface Variant {
  readonly properties: Readonly<Record<string, Json>>;
  readonly required: readonly string[];
  readonly additionalProperties: unknown;
}

export interface Input {
  readonly schema: Json | undefined;
  readonly isOptional: boolean;
}

export function bodyOf({ schema, isOptional }: Input): Json | undefined {
  return schema && { required: !isOptional, content: { [json.contentType]: { schema } } };
}

/** The input's fields are in the path, and the rest are in the query or, for a method that has one, the body. */
export function routeRequestOf(method: string, route: string, input: Input, schemas: Schemas): Json {
  const variants = input.schema === undefined ? [] : variantsOf(input.schema, schemas, []);
  const inPath = [...route.matchAll(/\/:(\w+)/g)].map((match) => match[1] as string);
  const fieldOf = (name: string): Json | undefined =>
    anyOf(
      variants
        .flatMap(({ properties }) => (Object.hasOwn(properties, name) ? [properties[name] as Json] : []))
        .map((field) => inUrl(field, schemas, [])),
    );
  const parameters = inPath.map((name) => ({
    name,
    in: "path",
    required: true,
    schema: fieldOf(name) ?? { type: "string" },
  }));
  const rests = variants.map((variant) => without(variant, inPath));
  if (method === "GET" || method === "DELETE") {
    // Once the path has given a field, the input is there, and needs its other fields.
    const mayBeAbsent = input.isOptional && inPath.length === 0;
    const query = [...new Set(rests.flatMap(({ properties }) => Object.keys(properties)))].map((name) => {
      const schema = fieldOf(name) as Json;
      const required = !mayBeAbsent && rests.every((rest) => rest.required.includes(name));
      return { name, in: "query", required, schema, ...(isNested(schema, schemas, []) ? deepObject : {}) };
    });
    return { parameters: [...parameters, ...query, ...otherParameters(rests, schemas)] };
  }
  if (inPath.length === 0 || variants.length === 0) return { parameters, requestBody: bodyOf(input) };
  if (rests.every((rest) => Object.keys(rest.properties).length === 0 && !rest.additionalProperties))
    return { parameters };
  const schema = anyOf(rests.map((rest) => ({ type: "object", ...rest })));
  return { parameters, requestBody: bodyOf({ schema, isOptional: rests.some((rest) => rest.required.length === 0) }) };
}

const deepObject = { style: "deepObject", explode: true };

/** The members of an exploded object are parameters under their own names, which is how OpenAPI says "any others". */
function otherParameters(variants: readonly Variant[], schemas: Schemas): Json[] {
  const others = variants.flatMap(({ additionalProperties: other }) =>
    other ? [other === true ? {} : (other as Json)] : [],
  );
  const additionalProperties = anyOf(others.map((other) => inUrl(other, schemas, [])));
  const schema = { type: "object", additionalProperties };
  return additionalProperties ? [{ name: "*", in: "query", style: "form", explode: true, schema }] : [];
}

/** `seen` has the references on the way here, since a schema may contain itself. */
function variantsOf(node: Json, schemas: Schemas, seen: readonly unknown[]): Variant[] {
  if (seen.includes(node.$ref)) return [];
  const inner = (part: Json): Variant[] => variantsOf(part, schemas, node.$ref ? [...seen, node.$ref] : seen);
  const { properties = {}, required = [], additionalProperties } = node as Partial<Variant>;
  const referred = schemas.resolve(node);
  const sides = [
    ...([node.type].flat().includes("object") ? [[{ properties, required, additionalProperties }]] : []),
    ...(referred === undefined ? [] : [inner(referred)]),
    ...[node.anyOf, node.oneOf].filter((list) => Array.isArray(list)).map((list) => list.flatMap(inner)),
    ...((node.allOf ?? []) as Json[]).map(inner),
  ];
  if (sides.length === 0) return [];
  return sides.reduce((left, right) => left.flatMap((first) => right.map((second) => merge(first, second))));
}

function merge(first: Variant, second: Variant): Variant {
  return {
    properties: { ...first.properties, ...second.properties },
    required: [...new Set([...first.required, ...second.required])],
    additionalProperties: first.additionalProperties || second.additionalProperties || undefined,
  };
}

function without({ properties, required, additionalProperties }: Variant, names: readonly string[]): Variant {
  return {
    properties: Object.fromEntries(Object.entries(properties).filter(([name]) => !names.includes(name))),
    required: required.filter((name) => !names.includes(name)),
    additionalProperties,
  };
}

/** In a URL, a date, a bigint or bytes are their bare text. A named schema that has one is written out. */
function inUrl(node: Json, schemas: Schemas, seen: readonly unknown[]): Json {
  const tag = tagOf(node);
  if (tag !== undefined) {
    const { properties, required, ...notes } = node;
    return { ...notes, ...textOf(tag) };
  }
  const referred = schemas.resolve(node);
  if (referred !== undefined) {
    const { $ref, ...notes } = node;
    const written = seen.includes($ref) ? referred : inUrl(referred, schemas, [...seen, $ref]);
    return JSON.stringify(written) === JSON.stringify(referred) ? node : { ...written, ...notes };
  }
  const { anyOf: choices, ...copy } = mapParts(node, (part) => inUrl(part, schemas, seen));
  return choices === undefined ? copy : { ...copy, ...anyOf(choices as Json[]) };
}

function isNested(node: Json, schemas: Schemas, seen: readonly unknown[]): boolean {
  if (variantsOf(node, schemas, []).length > 0) return true;
  const inner = [schemas.resolve(node), node.items, node.anyOf, node.oneOf].flat();
  return inner.some((part) => part && !seen.includes(part) && isNested(part as Json, schemas, [...seen, part]));
}

function anyOf(choices: readonly Json[]): Json | undefined {
  const distinct = [...new Map(choices.map((choice) => [JSON.stringify(choice), choice])).values()];
  return distinct.length > 1 ? { anyOf: distinct } : distinct[0];
}
