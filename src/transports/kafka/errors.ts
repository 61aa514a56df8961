import { type ErrorCode, messageOf, WirepactError } from "../../contract/errors.ts";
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
  UNSUPPORTED_VERSION: "invalid_config",
};

/** `action` completes "Kafka refused to ...". */
export function refusal(errorCode: number, action: string, detail?: string | null): KafkaError {
  const { protocolErrors, protocolErrorsCodesById } = driver();
  const reason = protocolErrorsCodesById[errorCode] ?? `error ${errorCode}`;
  const message = `Kafka refused to ${action} (${reason}). ${detail ?? protocolErrors[reason]?.message ?? ""}`;
  return new KafkaError(lasting[reason] ?? "unavailable", message.trim(), reason);
}

export function check(errorCode: number | undefined, action: string, detail?: string | null): void {
  if (errorCode !== 0) throw refusal(errorCode ?? -1, action, detail);
}

export function reasonOf(error: unknown): string | undefined {
  return error instanceof KafkaError ? error.reason : undefined;
}

export function isLasting(error: unknown): error is WirepactError {
  return error instanceof WirepactError && error.code !== "unavailable";
}

/** Keeps only the words of a driver's error, whose other members may hold a request. */
export function connectionFailure(error: unknown, broker: string): KafkaError {
  if (error instanceof KafkaError) return error;
  let root = error as NodeJS.ErrnoException;
  let isLoginRefused = false;
  for (; root.cause instanceof Error; root = root.cause) isLoginRefused ||= root.code === "PLT_KFK_AUTHENTICATION";
  // A connection that breaks during the login is an outage, and says nothing about the account.
  if ((isLoginRefused && root.code !== "PLT_KFK_NETWORK") || root.code === "PLT_KFK_AUTHENTICATION")
    return new KafkaError("unauthenticated", `Kafka at ${broker} refused the login. Check the sasl option.`);
  const advice = "Check that it runs, and the brokers, tls and sasl options.";
  return new KafkaError(
    "unavailable",
    `Kafka at ${broker} cannot be reached: ${messageOf(root).replace(/\.?$/, ".")} ${advice}`,
  );
}
