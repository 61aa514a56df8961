import { anyForms, anything, constants, type Form, intersect, type Shape, shapesBy } from "./shape.ts";

/*
 * Valibot, zod/mini and zod before 4.2 give no JSON Schema, but their schemas are data that says the same. The
 * libraries' names for a part differ, and stand side by side here.
 */

interface Definition {
  readonly [part: string]: unknown;
  readonly _zod?: { readonly def: Definition };
  readonly _def?: Definition;
  readonly "~standard"?: { readonly vendor: string };
}

const absent: Form = { kind: "absent" };
const nothing: Form = { kind: "constant", value: null };

export function introspect(schema: unknown): Shape {
  const vendor = (schema as Definition | undefined)?.["~standard"]?.vendor;
  return vendor === "zod" || vendor === "valibot" ? shapeOf(schema as Definition) : anything;
}

const shapeOf = shapesBy((schema: Definition) => {
  try {
    return formsOf(schema._zod?.def ?? schema._def ?? schema);
  } catch {
    // The user's own getter may need the input, as valibot's lazy allows.
    return anyForms;
  }
});

function formsOf(part: Definition): readonly Form[] {
  const inner = (): readonly Form[] => introspect(part.wrapped ?? part.innerType ?? part.in ?? part.schema)();
  const type = typeOf(part);
  switch (type) {
    case "string":
      return [{ kind: hasFormat(part) ? "pattern" : "text" }];
    case "number":
    case "bigint":
    case "boolean":
    case "date":
      return [{ kind: type }];
    case "instance":
      return (part.class as { name: string }).name === "Uint8Array" ? [{ kind: "bytes" }] : anyForms;
    case "null":
      return [nothing];
    case "void":
    case "undefined":
    case "never":
      return [absent];
    case "literal":
      return constants((part.values as unknown[] | undefined) ?? ["literal" in part ? part.literal : part.value]);
    case "enum":
    case "nativeenum":
    case "picklist":
      return constants(Object.values((part.options ?? part.entries ?? part.values) as object));
    case "optional":
    case "exactoptional":
    case "undefinedable":
    case "default":
    case "prefault":
      return [...inner(), absent];
    case "nullable":
      return [...inner(), nothing];
    case "nullish":
      return [...inner(), nothing, absent];
    case "effects":
      return (part.effect as Definition).type === "preprocess" ? anyForms : inner();
    case "branded":
      return introspect(part.type)();
    case "lazy":
      return introspect((part.getter as () => unknown)())();
    case "union":
    case "variant":
    case "discriminatedunion":
      return (part.options as unknown[]).flatMap((option) => introspect(option)());
    case "intersect":
    case "intersection":
      return ((part.options ?? [part.left, part.right]) as unknown[])
        .map((side) => introspect(side)())
        .reduce(intersect);
    case "array":
      return [{ kind: "list", items: [], rest: introspect(part.item ?? part.element ?? part.type) }];
    case "tuple":
    case "loosetuple":
    case "stricttuple":
    case "tuplewithrest":
      return [{ kind: "list", items: (part.items as unknown[]).map(introspect), rest: introspect(part.rest) }];
    case "record":
      return [{ kind: "object", fields: new Map(), rest: introspect(part.valueType ?? part.value) }];
    case "object":
    case "looseobject":
    case "strictobject":
    case "objectwithrest":
      return [objectForm(part)];
    default:
      return inner();
  }
}

function typeOf(part: Definition): string {
  return String(part.typeName ?? part.type)
    .replace(/^Zod|_/g, "")
    .toLowerCase();
}

function hasFormat(part: Definition): boolean {
  const checks = (part.pipe ?? part.checks ?? []) as Definition[];
  const isFormat = (check: Definition): boolean =>
    typeof check.requirement === "object" || /^(uuid|email|regex|date|datetime|ulid)$/.test(String(check.kind));
  return part.format !== undefined || checks.some(isFormat);
}

function objectForm(part: Definition): Form {
  const entries = part.entries ?? (typeof part.shape === "function" ? part.shape() : part.shape);
  const fields = new Map(Object.entries(entries as object).map(([name, field]) => [name, introspect(field)]));
  if (part.type === "loose_object" || part.unknownKeys === "passthrough")
    return { kind: "object", fields, rest: anything };
  const other = part.rest ?? part.catchall;
  const isClosed = other === undefined || introspect(other)().every((form) => form === absent);
  return { kind: "object", fields, rest: isClosed ? undefined : introspect(other) };
}
