import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { tagKey } from "../../codec/values.ts";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import type { Schema } from "../../contract/schema.ts";

export type Json = Record<string, unknown>;

/** Whether an operation declared no schema here. The contracts may come from another copy of Wirepact. */
export function isNothing(schema: Schema): boolean {
  return schema["~standard"].vendor === "wirepact";
}

/** Collects a document's `components.schemas`. */
export class Schemas {
  readonly components: Record<string, Json> = {};
  readonly #target: "draft-2020-12" | "draft-07";

  constructor(target: "draft-2020-12" | "draft-07") {
    this.#target = target;
  }

  /** Adds a schema under a name, and gives a reference to it. */
  add(name: string, schema: Schema, side: "input" | "output"): Json {
    const $ref = `#/components/schemas/${name}`;
    const { $schema: _, ...described } = this.#describe(name, schema, side);
    // A recursive schema refers to itself as "#", which is now the whole document.
    this.components[name] ??= JSON.parse(JSON.stringify(described), (key, value) =>
      key === "$ref" && typeof value === "string" && value.startsWith("#") ? $ref + value.slice(1) : value,
    );
    return { $ref };
  }

  #describe(name: string, schema: Schema, side: "input" | "output"): Json {
    const { vendor, jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
    if (jsonSchema === undefined) {
      const remedy =
        vendor === "valibot"
          ? "Wrap it in toStandardJsonSchema() from @valibot/to-json-schema."
          : "Use a library or version that implements Standard JSON Schema.";
      throw new WirepactError("invalid_config", `The schema of "${name}" cannot describe itself. ${remedy}`);
    }
    try {
      return jsonSchema[side]({ target: this.#target, libraryOptions: vendor === "zod" ? zodOptions : undefined });
    } catch (cause) {
      throw new WirepactError("invalid_config", `The schema of "${name}" has no JSON Schema: ${messageOf(cause)}.`, {
        cause,
      });
    }
  }
}

interface ZodSchema {
  readonly type: string;
  safeParse(value: unknown): { readonly success: boolean };
}

/** JSON Schema has no Date, bigint or bytes, so they are described as the JSON codec writes them. */
const zodOptions = {
  unrepresentable: "any",
  override({ zodSchema, jsonSchema }: { zodSchema: ZodSchema; jsonSchema: Json }): void {
    if (zodSchema.type === "date") Object.assign(jsonSchema, tagged("date", { format: "date-time" }));
    else if (zodSchema.type === "bigint") Object.assign(jsonSchema, tagged("bigint", { pattern: "^-?\\d+$" }));
    else if (isBytes(zodSchema)) Object.assign(jsonSchema, tagged("bytes", { contentEncoding: "base64" }));
  },
};

/** `z.instanceof` does not tell its class, so it is known by what it accepts. */
function isBytes(schema: ZodSchema): boolean {
  const accepts = (value: unknown): boolean => schema.safeParse(value).success;
  try {
    return schema.type === "custom" && accepts(new Uint8Array(1)) && !accepts(new Int8Array(1));
  } catch {
    // The user's own check expects another kind of value.
    return false;
  }
}

function tagged(kind: string, text: Json): Json {
  return {
    type: "object",
    properties: { [tagKey]: { const: kind }, value: { type: "string", ...text } },
    required: [tagKey, "value"],
  };
}
