import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Issue, WirepactError } from "./errors.ts";

/** Any Standard Schema: zod, valibot, arktype and others. */
export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>;
export type InputOf<S extends Schema> = StandardSchemaV1.InferInput<S>;
export type OutputOf<S extends Schema> = StandardSchemaV1.InferOutput<S>;

const maxIssues = 20;
const maxIssueLength = 200;

export function checkSchema(subject: string, schema: unknown): void {
  if (typeof (schema as Partial<Schema> | undefined)?.["~standard"]?.validate === "function") return;
  throw new WirepactError(
    "invalid_config",
    `${subject} is not a Standard Schema. Pass a zod, valibot or arktype schema.`,
  );
}

/** Parses a value, or throws `invalid_data`. The result is a promise only when the schema is asynchronous. */
export function parse<T>(schema: Schema<unknown, T>, value: unknown, subject: string): T | Promise<T> {
  const result = schema["~standard"].validate(value);
  // A thenable that is no Promise has no `issues` either, and would pass for a valid `undefined`.
  if ("then" in result) return Promise.resolve(result).then((settled) => unwrap(settled, subject));
  return unwrap(result, subject);
}

function unwrap<T>(result: StandardSchemaV1.Result<T>, subject: string): T {
  if (result.issues === undefined) return result.value;
  const issues = Array.from(result.issues.slice(0, maxIssues), toIssue);
  const listed = issues.map(({ path, message }) => (path === "" ? message : `${path}: ${message}`));
  throw new WirepactError("invalid_data", `${subject} does not match its schema. ${listed.join("; ")}`, { issues });
}

function toIssue({ path = [], message }: StandardSchemaV1.Issue): Issue {
  const steps = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
  return { path: steps.join(".").slice(0, maxIssueLength), message: message.slice(0, maxIssueLength) };
}
