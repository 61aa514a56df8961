import type { StandardSchemaV1 } from "@standard-schema/spec";

/*
 * Even under `abortEarly`, zod goes on past a failed check, such as a format, so a list makes an issue for each check
 * of each item. These copies of a schema accept the same values, and end a list at its first bad item.
 */

export type ZodResult = { success: true; data: unknown } | { success: false; error: StandardSchemaV1.FailureResult };

interface Definition {
  readonly type: string;
  readonly element: Zod;
  readonly innerType: Zod;
  readonly options: readonly Zod[];
  readonly shape: Readonly<Record<string, Zod>>;
  readonly in: Zod;
}

export interface Zod {
  readonly _zod?: { readonly def: Definition };
  safeParse(value: unknown, context: object): ZodResult;
  safeParseAsync(value: unknown, context: object): Promise<ZodResult>;
  clone?(definition: object): Zod;
  refine?(check: () => boolean, options: { when(payload: { issues: object[] }): boolean }): Zod;
}

const halted = new WeakMap<Zod, Zod>();
const rebuilt = new WeakMap<Zod, Zod>();

/** A schema that gives one issue at most, and one that stops whatever holds it. */
export function halting(schema: Zod): Zod {
  if (!halted.has(schema)) {
    const inner = withHaltingLists(schema);
    halted.set(schema, inner.refine?.(() => true, { when: keepFirst }) ?? inner);
  }
  return halted.get(schema) as Zod;
}

/** With `continue: false`, zod would also skip this for the schemas around it. */
function keepFirst({ issues }: { issues: object[] }): boolean {
  if (issues.length > 0) issues.splice(0, issues.length, { ...issues[0], continue: undefined });
  return false;
}

function withHaltingLists(schema: Zod): Zod {
  const definition = schema._zod?.def;
  if (definition === undefined || schema.clone === undefined) return schema;
  if (!rebuilt.has(schema)) {
    const parts = partsOf(definition);
    // A spread would call the getter of a default, and so fix its value.
    const members = {
      ...Object.getOwnPropertyDescriptors(definition),
      ...Object.getOwnPropertyDescriptors(parts ?? {}),
    };
    rebuilt.set(schema, parts === undefined ? schema : schema.clone(Object.defineProperties({}, members)));
  }
  return rebuilt.get(schema) as Zod;
}

function partsOf(definition: Definition): Partial<Definition> | undefined {
  switch (definition.type) {
    case "array":
      return { element: halting(definition.element) };
    case "optional":
    case "nullable":
    case "default":
    case "readonly":
      return { innerType: withHaltingLists(definition.innerType) };
    case "union":
      return { options: definition.options.map(withHaltingLists) };
    case "pipe":
      return { in: withHaltingLists(definition.in) };
    case "object": {
      // Fields are getters, since a schema may hold itself.
      const { shape } = definition;
      const fields = Reflect.ownKeys(shape).map((name) => [
        name,
        { enumerable: true, configurable: true, get: (): Zod => withHaltingLists(Reflect.get(shape, name)) },
      ]);
      return { shape: Object.defineProperties({}, Object.fromEntries(fields)) };
    }
    default:
      return undefined;
  }
}
