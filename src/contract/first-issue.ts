import type { StandardSchemaV1 } from "@standard-schema/spec";

/*
 * A Standard Schema makes an issue for every fault before it returns any, and has no way to say "stop at the first".
 * A list of empty objects then costs its length times the schema's fields, which no limit on the list can bound.
 * zod and valibot can stop, but only through members outside that standard. test/limits/values.test.ts fails when
 * either changes.
 */

type Result = StandardSchemaV1.Result<unknown>;
type ZodResult = { success: true; data: unknown } | { success: false; error: StandardSchemaV1.FailureResult };

interface Valibot {
  "~run"(dataset: { value: unknown }, config: object): Result | Promise<Result>;
}

interface Zod {
  safeParse(value: unknown, context: object): ZodResult;
  safeParseAsync(value: unknown, context: object): Promise<ZodResult>;
  refine?(check: () => boolean, options: { when(payload: { issues: unknown[] }): boolean }): Zod;
}

const trimmed = new WeakMap<Zod, Zod>();

/** Validates, and stops at the first issue if the schema's library can. */
export function validateToFirstIssue(schema: StandardSchemaV1, value: unknown): Result | Promise<Result> {
  const { vendor } = schema["~standard"];
  if (vendor === "valibot" && "~run" in schema) return (schema as Valibot)["~run"]({ value }, { abortEarly: true });
  if (vendor !== "zod" || !("safeParseAsync" in schema)) return schema["~standard"].validate(value);
  const zod = trimming(schema as unknown as Zod);
  try {
    return fromZod(zod.safeParse(value, { abortEarly: true }));
  } catch {
    // Only by throwing does zod say that a schema is asynchronous.
    return zod.safeParseAsync(value, { abortEarly: true }).then(fromZod);
  }
}

/** zod goes on past a failed check, such as a format. Wording those issues costs most, so they are dropped before. */
function trimming(schema: Zod): Zod {
  const when = ({ issues }: { issues: unknown[] }): boolean => {
    issues.length = Math.min(issues.length, 1);
    return false;
  };
  if (!trimmed.has(schema)) trimmed.set(schema, schema.refine?.(() => true, { when }) ?? schema);
  return trimmed.get(schema) as Zod;
}

function fromZod(result: ZodResult): Result {
  return result.success ? { value: result.data } : { issues: result.error.issues };
}
