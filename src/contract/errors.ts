import { brand, isAggregateError, isAnyError } from "./kinds.ts";

/** Every code that a `WirepactError` can carry. */
export const errorCodes = [
  "invalid_config",
  "invalid_argument",
  "invalid_data",
  "malformed",
  "too_large",
  "not_found",
  "not_running",
  "not_in_transaction",
  "in_transaction",
  "transaction_ended",
  "async_callback",
  "commit_failed",
  "conflict",
  "missing_driver",
  "schema_version",
  "unauthenticated",
  "permission_denied",
  "unavailable",
  "timeout",
  "cancelled",
  "internal",
] as const;

export type ErrorCode = (typeof errorCodes)[number];

/** One way in which a value fails its schema. */
export interface Issue {
  readonly path: string;
  readonly message: string;
}

/** One reason why an app cannot start, and what to do about it. */
export interface Problem {
  readonly subject: string;
  readonly message: string;
  readonly remedy: string;
}

export interface ErrorDetails {
  readonly cause?: unknown;
  readonly issues?: readonly Issue[] | undefined;
  readonly problems?: readonly Problem[] | undefined;
  readonly declaredBy?: string;
  readonly data?: unknown;
}

/** The one error class that Wirepact throws. Branch on `code`; the message is for people. */
export class WirepactError extends Error {
  override readonly name = "WirepactError";
  /** A built-in code, unless `declaredBy` is set. */
  readonly code: ErrorCode | (string & {});
  /** For a declared error: the operation that declares it, such as "orders.place". */
  declare readonly declaredBy?: string;
  /** For a declared error. `isError` gives it its type. */
  declare readonly data?: unknown;
  /** With `invalid_data`: where the value fails its schema. */
  declare readonly issues?: readonly Issue[];
  /** With `invalid_config` from `start()`: everything that is wrong. */
  declare readonly problems?: readonly Problem[];

  constructor(code: WirepactError["code"], message: string, { cause, ...details }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, details);
  }

  /** Makes `instanceof WirepactError` true of the errors of every installed copy. A subclass keeps the usual test. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: it is the class on the right of the operator
    return this === WirepactError ? isWirepactError(value) : super[Symbol.hasInstance](value);
  }
}

export const isWirepactError = brand("WirepactError", WirepactError);

export function hasCode(error: unknown, code: ErrorCode): error is WirepactError {
  return isWirepactError(error) && error.code === code && error.declaredBy === undefined;
}

/** The message of anything that can be thrown. */
export function messageOf(error: unknown): string {
  if (isAggregateError(error) && error.message === "") return error.errors.map(messageOf).join("; ");
  if (isAnyError(error)) return String(error.message) || error.name;
  return typeof error === "object" && error !== null ? "An object that is not an Error was thrown." : String(error);
}

/** The reason with which a stop ends work that is still going on. */
export function appStopping(): WirepactError {
  return new WirepactError("cancelled", "The app is stopping.");
}

const maxCauses = 5;

/** The messages of an error's causes, a line each. It leaves out those already said, and objects, which may hold secrets. */
export function causesOf(error: unknown): string | undefined {
  const said = [messageOf(error)];
  for (let link = error, depth = 0; isAnyError(link) && depth < maxCauses; depth++) {
    link = link.cause;
    if (!isAnyError(link) && typeof link !== "string" && typeof link !== "number") break;
    const message = messageOf(link);
    if (!said.some((earlier) => earlier.includes(message))) said.push(message);
  }
  return said.slice(1).join("\n") || undefined;
}

/** Shows a user's text inside a message: escaped, and cut short. */
export function quote(text: unknown): string {
  if (typeof text !== "string") return typeof text === "object" && text !== null ? "an object" : String(text);
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
