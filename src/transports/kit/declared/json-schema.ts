import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { tagKey } from "../../../codec/values.ts";
import type { Schema } from "../../../contract/schema.ts";

/* A schema's own description, from which the server reads URLs and the export writes its documents. */

export type Json = Record<string, unknown>;
export type Side = "input" | "output";

/** Gives `undefined` if the library has no Standard JSON Schema, and throws what the library throws. */
export function jsonSchemaOf(schema: Schema, side: Side, target: string): Json | undefined {
  const { vendor, jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  const libraryOptions = vendor === "zod" ? zodOptions(side) : vendor === "valibot" ? valibotOptions : undefined;
  return jsonSchema?.[side]({ target, libraryOptions });
}

/** What a reference such as "#/$defs/User" points at. */
export function pointedAt(root: Json, reference: string): Json | undefined {
  const steps = reference.split("/").slice(1);
  return steps.reduce<Json | undefined>(
    (node, step) => node?.[step.replaceAll("~1", "/").replaceAll("~0", "~")] as Json | undefined,
    root,
  );
}

/** JSON Schema has no Date, bigint or bytes, so they are described as the JSON codec writes them. */
const texts = { date: { format: "date-time" }, bigint: { pattern: "^-?\\d+$" }, bytes: { contentEncoding: "base64" } };
type Tag = keyof typeof texts;

export function tagOf(node: Json): Tag | undefined {
  const tag = (node.properties as Record<string, Json> | undefined)?.[tagKey]?.const;
  return typeof tag === "string" && Object.hasOwn(texts, tag) ? (tag as Tag) : undefined;
}

/** The bare text of a tagged value. */
export function textOf(tag: Tag): Json {
  return { type: "string", ...texts[tag] };
}

function tagged(tag: Tag): Json {
  return { type: "object", properties: { [tagKey]: { const: tag }, value: textOf(tag) }, required: [tagKey, "value"] };
}

/** Whether no JSON fits, as for `undefined`. */
export function isNever(node: Json): boolean {
  return typeof node.not === "object" && Object.keys(node.not as Json).length === 0;
}

/** What the libraries cannot say, by the name that both give the type. */
function supplementOf(type: string): Json | undefined {
  if (type === "date" || type === "bigint" || type === "bytes") return tagged(type);
  return type === "void" || type === "undefined" ? { not: {} } : undefined;
}

interface ZodSchema {
  readonly def: { readonly type: string; readonly in?: ZodSchema; readonly values?: readonly unknown[] };
  safeParse(value: unknown): { readonly success: boolean };
}

function zodOptions(side: Side): Json {
  function override({ zodSchema, jsonSchema }: { zodSchema: ZodSchema; jsonSchema: Json }): void {
    const { type, in: first, values } = zodSchema.def;
    const isBigints = type === "literal" && values?.every((value) => typeof value === "bigint");
    // Zod describes what a preprocessor gives, though it takes anything.
    if (isBigints || (side === "input" && type === "pipe" && first?.def.type === "transform")) {
      for (const key of Object.keys(jsonSchema)) if (key !== "description") delete jsonSchema[key];
    }
    Object.assign(jsonSchema, supplementOf(isBigints ? "bigint" : isBytes(zodSchema) ? "bytes" : type));
  }
  return { unrepresentable: "any", override };
}

/** `z.instanceof` does not tell its class, so it is known by what it accepts. */
function isBytes(schema: ZodSchema): boolean {
  const accepts = (value: unknown): boolean => schema.safeParse(value).success;
  try {
    return schema.def.type === "custom" && accepts(new Uint8Array(1)) && !accepts(new Int8Array(1));
  } catch {
    // The user's own check expects another kind of value.
    return false;
  }
}

interface ValibotSchema {
  readonly type: string;
  readonly class?: { readonly name: string };
}

const valibotOptions = {
  errorMode: "ignore",
  overrideSchema({ valibotSchema, jsonSchema }: { valibotSchema: ValibotSchema; jsonSchema: Json }): Json | undefined {
    if (valibotSchema.type === "loose_object") return { ...jsonSchema, additionalProperties: {} };
    return supplementOf(valibotSchema.class?.name === "Uint8Array" ? "bytes" : valibotSchema.type);
  },
};
