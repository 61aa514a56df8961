import { type ErrorCode, hasCode, isWirepactError, WirepactError } from "./errors.ts";
import { brand } from "./kinds.ts";
import type { OutputOf } from "./schema.ts";
import type { Operation } from "./service.ts";

/** An error made for the caller to see. Any other, one that came from another service included, is masked. */
export class Refusal extends WirepactError {}

export const isForCaller = brand("Refusal", Refusal);

export type RefusalCode = Extract<
  ErrorCode,
  "unauthenticated" | "permission_denied" | "invalid_argument" | "not_found" | "conflict" | "unavailable"
>;

/** Throw this from middleware, `authenticate` or a handler to show the caller a built-in code and a message. */
export function refuse(code: RefusalCode, message: string): WirepactError {
  return new Refusal(code, message);
}

/** An error that an operation declares, as its caller gets it. */
export type DeclaredError<Op extends Operation, Code extends keyof Op["errors"]> = Code extends string
  ? WirepactError & { readonly code: Code; readonly data: OutputOf<Op["errors"][Code]> }
  : never;

/** Whether an error is one that the operation declares, with that code if one is given. It narrows `data`. */
export function isError<Op extends Operation, Code extends keyof Op["errors"] & string = keyof Op["errors"] & string>(
  error: unknown,
  operation: Op,
  code?: Code,
): error is DeclaredError<Op, Code>;
/** Whether an error is Wirepact's own, with that built-in code. */
export function isError<Code extends ErrorCode>(
  error: unknown,
  code: Code,
): error is WirepactError & { readonly code: Code };
export function isError(error: unknown, source: Operation | ErrorCode, code?: string): boolean {
  if (typeof source === "string") return hasCode(error, source);
  if (!isWirepactError(error) || error.declaredBy !== source.fullName) return false;
  return code === undefined ? Object.hasOwn(source.errors, error.code) : error.code === code;
}
