import type { Schema } from "../../../contract/schema.ts";
import { introspect } from "./introspection.ts";
import { isNever, type Json, jsonSchemaOf, pointedAt, tagOf } from "./json-schema.ts";
import { anyForms, anything, constants, type Form, intersect, type Shape, shapesBy } from "./shape.ts";

/** The types that a schema declares for its input. One that tells nothing takes anything. */
export const shapeOf: (schema: Schema) => Shape = shapesBy((schema: Schema) => {
  if (schema["~standard"].vendor === "wirepact") return [{ kind: "absent" }];
  try {
    const described = jsonSchemaOf(schema, "input", "draft-2020-12");
    if (described !== undefined) return formsIn(described);
  } catch {
    // One part that JSON Schema cannot say need not hide the rest.
  }
  return introspect(schema)();
});

function formsIn(root: Json): readonly Form[] {
  const shapeOfNode = shapesBy(formsOf);
  const shapeAt = (node: unknown): Shape => (typeof node === "object" && node ? shapeOfNode(node as Json) : anything);

  function formsOf(node: Json): readonly Form[] {
    const choices = [node.anyOf, node.oneOf].filter((list) => Array.isArray(list));
    return [
      ...(typeof node.$ref === "string" ? [shapeAt(pointedAt(root, node.$ref))()] : []),
      ...choices.map((list) => list.flatMap((choice) => shapeAt(choice)())),
      ...((node.allOf ?? []) as unknown[]).map((part) => shapeAt(part)()),
    ].reduce((all, part) => intersect(all, part), ownForms(node));
  }

  function ownForms(node: Json): readonly Form[] {
    const tag = tagOf(node);
    if (tag !== undefined) return [{ kind: tag }];
    if (isNever(node)) return [{ kind: "absent" }];
    if ("const" in node) return constants([node.const]);
    if (Array.isArray(node.enum)) return constants(node.enum);
    return node.type === undefined ? anyForms : [node.type].flat().map((type) => formOfType(type, node));
  }

  function formOfType(type: unknown, node: Json): Form {
    if (type === "string") return { kind: (node.pattern ?? node.format) ? "pattern" : "text" };
    if (type === "number" || type === "integer") return { kind: "number" };
    if (type === "boolean") return { kind: type };
    if (type === "null") return { kind: "constant", value: null };
    if (type === "array") {
      return { kind: "list", items: ((node.prefixItems ?? []) as unknown[]).map(shapeAt), rest: shapeAt(node.items) };
    }
    const fields = Object.entries(node.properties ?? {}).map(([name, field]): [string, Shape] => {
      const isRequired = (node.required as string[] | undefined)?.includes(name);
      return [name, isRequired ? shapeAt(field) : optional(shapeAt(field))];
    });
    const rest = node.additionalProperties ?? node.properties === undefined;
    return { kind: "object", fields: new Map(fields), rest: rest ? shapeAt(rest) : undefined };
  }

  return shapeAt(root)();
}

const optional = shapesBy((shape: Shape): Form[] => [...shape(), { kind: "absent" }]);
