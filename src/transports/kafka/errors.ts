import { type ErrorCode, isWirepactError, messageOf, WirepactError } from "../../contract/errors.ts";
import { brand, isAnyError } from "../../contract/kinds.ts";
import { driver } from "./driver.ts";

/** A failure to reach a broker, or a broker's refusal. Only `unavailable` is worth another try as it is. */
export class KafkaError extends WirepactError {
  /** Kafka's name for a refusal, such as NOT_COORDINATOR. */
  readonly reason: string | undefined;

  constructor(code: ErrorCode, message: string, reason?: string) {
    super(code, message);
    this.reason = reason;
  }
}

const isKafkaError = brand("KafkaError", KafkaError);

const lasting: Readonly<Record<string, ErrorCode>> = {
  TOPIC_AUTHORIZATION_FAILED: "permission_denied",
  GROUP_AUTHORIZATION_FAILED: "permission_denied",
  CLUSTER_AUTHORIZATION_FAILED: "permission_denied",
  MESSAGE_TOO_LARGE: "too_large",
  RECORD_LIST_TOO_LARGE: "too_large",
  INVALID_RECORD: "invalid_argument",
  // A record is stamped as it is sent, so this is about the clock and not the record.
  INVALID_TIMESTAMP: "invalid_config",
  INVALID_TOPIC_EXCEPTION: "invalid_config",
  INVALID_PARTITIONS: "invalid_config",
  INVALID_REPLICATION_FACTOR: "invalid_config",
  INVALID_CONFIG: "invalid_config",
  INVALID_SESSION_TIMEOUT: "invalid_config",
  INCONSISTENT_GROUP_PROTOCOL: "invalid_config",
  POLICY_VIOLATION: "invalid_config",
};

const loginAdvice: Readonly<Record<string, string>> = {
  UNSUPPORTED_SASL_MECHANISM: "It does not offer that sasl.mechanism. Use one that its listener enables.",
  ILLEGAL_SASL_STATE: "That port asks for none. Drop the sasl option, or use the port of its SASL listener.",
};

/** `action` completes "Kafka refused to ...". */
export function refusal(reason: string, action: string, detail?: string | null): KafkaError {
  const { protocolErrors } = driver();
  if (reason === "UNSUPPORTED_VERSION") return tooOld("A Kafka broker");
  const advice = lasting[reason] === "too_large" ? " Raise the topic's max.message.bytes, or send less." : "";
  const message = `Kafka refused to ${action} (${reason}). ${detail ?? protocolErrors[reason]?.message ?? ""}${advice}`;
  return new KafkaError(lasting[reason] ?? "unavailable", message.trim(), reason);
}

export function check(errorCode: number, action: string): void {
  if (errorCode !== 0) throw refusal(driver().protocolErrorsCodesById[errorCode] ?? `error ${errorCode}`, action);
}

export function reasonOf(error: unknown): string | undefined {
  return isKafkaError(error) ? error.reason : undefined;
}

export function isLasting(error: unknown): error is WirepactError {
  return isWirepactError(error) && error.code !== "unavailable";
}

export function stopped(): KafkaError {
  return new KafkaError("not_running", "The app has stopped.");
}

export function tooOld(broker: string): KafkaError {
  return new KafkaError("invalid_config", `${broker} is too old. Wirepact needs Kafka 3.0 or later, so upgrade it.`);
}

export function unreachable(why: string): KafkaError {
  const advice = "Check that it runs, and the brokers, tls and sasl options.";
  return new KafkaError("unavailable", `Kafka cannot be reached: ${why.replace(/\.?$/, ".")} ${advice}`);
}

interface DriverError extends Error {
  readonly code?: string;
  readonly errors?: readonly DriverError[];
  readonly apiId?: string;
  readonly serverErrorMessage?: string | null;
}

/** Keeps only the words of a driver's error, whose other members may hold a request. */
export function failureOf(error: unknown, action: string): WirepactError {
  const chain = chainOf(error as DriverError);
  const root = chain.at(-1) as DriverError;
  if (isKafkaError(root)) return root;
  const has = (code: string): boolean => chain.some((own) => own.code === code);
  // A connection that breaks during the login is an outage, and says nothing about the account.
  if (has("PLT_KFK_AUTHENTICATION") && root.code !== "PLT_KFK_NETWORK")
    return new KafkaError(
      "unauthenticated",
      `Kafka refused the login. ${loginAdvice[root.apiId ?? ""] ?? "Check the sasl option."}`,
    );
  if (has("PLT_KFK_UNSUPPORTED_API")) return tooOld("A Kafka broker");
  if (root.apiId !== undefined) return refusal(root.apiId, action, root.serverErrorMessage);
  // The driver takes a missing topic or partition for its user's mistake, and drops the broker's code.
  if (root.code === "PLT_KFK_USER") return refusal("UNKNOWN_TOPIC_OR_PARTITION", action, root.message);
  return unreachable(messageOf(root));
}

/** An error and its causes. Of several, the last is followed: a partition's code comes after its records' remarks. */
function chainOf(error: DriverError): DriverError[] {
  const cause = error.errors?.at(-1) ?? error.cause;
  return isAnyError(cause) ? [error, ...chainOf(cause)] : [error];
}
