import { messageOf, WirepactError } from "../../contract/errors.ts";
import type { Schema } from "../../contract/schema.ts";
import {
  isNever,
  type Json,
  jsonSchemaOf,
  pointedAt,
  type Side,
  tagOf,
  textOf,
} from "../../transports/kit/declared/json-schema.ts";

export type { Json };

const home = "#/components/schemas/";
const maps = ["properties", "patternProperties", "dependentSchemas"];
const parts = [
  "items",
  "prefixItems",
  "additionalItems",
  "additionalProperties",
  "propertyNames",
  "anyOf",
  "oneOf",
  "allOf",
  "not",
  "if",
  "then",
  "else",
  "contains",
];

/** Copies a schema with each of its direct parts changed. Data, such as a default, is left alone. */
export function mapParts(node: Json, change: (part: Json) => Json): Json {
  const each = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(each) : typeof value === "object" && value ? change(value as Json) : value;
  const mapValues = (value: unknown): Json =>
    Object.fromEntries(Object.entries(value as Json).map(([name, part]) => [name, each(part)]));
  return Object.fromEntries(
    Object.entries(node).map(([key, value]) => [
      key,
      maps.includes(key) ? mapValues(value) : parts.includes(key) ? each(value) : value,
    ]),
  );
}

/** Collects a document's `components.schemas`. */
export class Schemas {
  readonly components: Record<string, Json> = {};
  readonly #target: "draft-2020-12" | "draft-07";
  /** For each name taken by a named schema, all that it says. Another schema of that name must say the same. */
  readonly #meanings = new Map<string, string>();

  constructor(target: "draft-2020-12" | "draft-07") {
    this.#target = target;
  }

  /** Adds a schema, and the named ones inside it, and gives a reference. Gives none for a schema that no JSON fits. */
  add(name: string, schema: Schema, side: Side): Json | undefined {
    // An operation that declares no schema. The contracts may come from another copy of Wirepact.
    if (schema["~standard"].vendor === "wirepact") return undefined;
    const root = this.#describe(name, schema, side);
    if (isNever(root)) return undefined;
    const names = new Map<string, string>();
    const hoist = (reference: string): Json => {
      if (!names.has(reference)) {
        const own = this.#nameFor(
          reference === "#" ? name : wishFor(name, reference, side),
          meaningOf(root, reference),
        );
        names.set(reference, own);
        this.components[own] = convert(pointedAt(root, reference) ?? {});
      }
      return { $ref: home + names.get(reference) };
    };
    const convert = ({ $schema, $defs, definitions, ...node }: Json): Json => {
      if (tagOf(node) === "date") return dateOf(node, side);
      const copy = mapParts(node, convert);
      if (Array.isArray(copy.anyOf) && !copy.anyOf.every(isNever))
        copy.anyOf = copy.anyOf.filter((part) => !isNever(part));
      return isLocal(node.$ref) ? { ...copy, ...hoist(node.$ref) } : copy;
    };
    return hoist("#");
  }

  /** The schema that a reference of this document stands for. */
  resolve(node: Json): Json | undefined {
    return typeof node.$ref === "string" ? this.components[node.$ref.slice(home.length)] : undefined;
  }

  #nameFor(wish: string, meaning: string): string {
    let name = wish;
    for (let count = 2; (this.#meanings.get(name) ?? meaning) !== meaning; count++) name = `${wish}.${count}`;
    this.#meanings.set(name, meaning);
    return name;
  }

  #describe(name: string, schema: Schema, side: Side): Json {
    let described: Json | undefined;
    try {
      described = jsonSchemaOf(schema, side, this.#target);
    } catch (cause) {
      throw new WirepactError("invalid_config", `The schema of "${name}" has no JSON Schema: ${messageOf(cause)}.`, {
        cause,
      });
    }
    if (described !== undefined) return described;
    const remedy =
      schema["~standard"].vendor === "valibot"
        ? "Wrap it in toStandardJsonSchema() from @valibot/to-json-schema."
        : "Use a library or version that implements Standard JSON Schema.";
    throw new WirepactError("invalid_config", `The schema of "${name}" cannot describe itself. ${remedy}`);
  }
}

function isLocal(reference: unknown): reference is string {
  return typeof reference === "string" && reference.startsWith("#");
}

/** A name that the library made up means nothing outside its owner. As an input, a schema may accept more. */
function wishFor(owner: string, reference: string, side: Side): string {
  const id = (reference.split("/").at(-1) as string).replace(/[^\w.-]/g, "_");
  if (/^(__schema)?\d+$/.test(id)) return `${owner}.${id.replace("__schema", "")}`;
  return side === "input" ? `${id}.input` : id;
}

/** The text of a part of a schema, and of every part that it refers to. */
function meaningOf(root: Json, reference: string): string {
  const references = new Set([reference]);
  const visit = ({ $schema, $defs, definitions, ...node }: Json): Json => {
    if (isLocal(node.$ref)) references.add(node.$ref);
    return mapParts(node, visit);
  };
  const nodes: Json[] = [];
  for (const next of references) nodes.push(visit(pointedAt(root, next) ?? {}));
  return JSON.stringify(nodes);
}

/** A date is always written with its tag, and is read with or without. */
function dateOf({ type, properties, required, default: fallback, ...notes }: Json, side: Side): Json {
  const tagged = { type, properties, required };
  return side === "output" ? { ...notes, ...tagged } : { ...notes, default: fallback, anyOf: [textOf("date"), tagged] };
}
