import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Issue, WirepactError } from "./errors.ts";
import { validateToFirstIssue } from "./first-issue.ts";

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
  return settle(schema["~standard"].validate(value), subject);
}

/** Parses a value so large that an issue for each of its faults could fill the heap. */
export function parseBulky(schema: Schema, value: unknown, subject: string): unknown {
  return settle(validateToFirstIssue(schema, value), subject);
}

/** Whether a schema takes a value. One that throws, or cannot say at once, does not. */
export function accepts(schema: Schema, value: unknown): boolean {
  try {
    const result = validateToFirstIssue(schema, value);
    if (!("then" in result)) return result.issues === undefined;
    result.then(undefined, () => {});
    return false;
  } catch {
    return false;
  }
}

/** As many of a list of issues as an error keeps, each cut to length. */
export function keptIssues(issues: readonly Issue[]): Issue[] {
  return issues.slice(0, maxIssues).map(({ path, message }) => ({
    path: path.slice(0, maxIssueLength),
    message: message.slice(0, maxIssueLength),
  }));
}

function settle<T>(
  result: StandardSchemaV1.Result<T> | Promise<StandardSchemaV1.Result<T>>,
  subject: string,
): T | Promise<T> {
  // A thenable that is no Promise has no `issues` either, and would pass for a valid `undefined`.
  if ("then" in result) return Promise.resolve(result).then((settled) => unwrap(settled, subject));
  return unwrap(result, subject);
}

function unwrap<T>(result: StandardSchemaV1.Result<T>, subject: string): T {
  if (result.issues === undefined) return result.value;
  const issues = keptIssues(Array.from(result.issues.slice(0, maxIssues), toIssue));
  const listed = issues.map(({ path, message }) => (path === "" ? message : `${path}: ${message}`));
  throw new WirepactError("invalid_data", `${subject} does not match its schema. ${listed.join("; ")}`, { issues });
}

function toIssue({ path = [], message }: StandardSchemaV1.Issue): Issue {
  const steps = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
  return { path: steps.join("."), message };
}
