import type { StandardSchemaV1 } from "@standard-schema/spec";
import { halting, type Zod, type ZodResult } from "./halting-zod.ts";

/*
 * A Standard Schema makes an issue for every fault before it returns any, and has no way to say "stop at the first".
 * A list of empty objects then costs its length times the schema's fields, which no limit on the list can bound.
 * zod and valibot can stop, but only through members outside that standard. test/limits/values.test.ts fails when
 * either changes.
 */

type Result = StandardSchemaV1.Result<unknown>;

interface Valibot {
  "~run"(dataset: { value: unknown }, config: object): Result | Promise<Result>;
}

/** Validates, and stops at the first issue if the schema's library can. */
export function validateToFirstIssue(schema: StandardSchemaV1, value: unknown): Result | Promise<Result> {
  const { vendor } = schema["~standard"];
  if (vendor === "valibot" && "~run" in schema) return (schema as Valibot)["~run"]({ value }, { abortEarly: true });
  if (vendor !== "zod" || !("safeParseAsync" in schema)) return schema["~standard"].validate(value);
  const zod = halting(schema as unknown as Zod);
  try {
    return fromZod(zod.safeParse(value, { abortEarly: true }));
  } catch {
    // Only by throwing does zod say that a schema is asynchronous.
    return zod.safeParseAsync(value, { abortEarly: true }).then(fromZod);
  }
}

function fromZod(result: ZodResult): Result {
  return result.success ? { value: result.data } : { issues: result.error.issues };
}
