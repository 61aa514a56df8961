import { hasCode, isWirepactError, type WirepactError } from "../../contract/errors.ts";

/**
 * Why a broker certainly holds none of a failed publish's messages: no queue wanted them (`unroutable`), or they
 * never left this process (`unsent`).
 */
export type NonDelivery = "unroutable" | "unsent";

// The marks are registered symbols, so that one copy of the package reads those of another's transport.
const nonDelivery = Symbol.for("wirepact.nonDelivery");
const channelRefusal = Symbol.for("wirepact.channelRefusal");

export function markNonDelivery(error: WirepactError, why: NonDelivery): WirepactError {
  return Object.defineProperty(error, nonDelivery, { value: why, configurable: true });
}

/** Says that the broker is there, and that it is this channel which takes nothing for now. */
export function markRefusal(error: WirepactError): WirepactError {
  return Object.defineProperty(error, channelRefusal, { value: true });
}

/**
 * Whether an error from `Link.publish` is about its channel, so that others may work. One about a single message has the
 * code `too_large` or `invalid_argument`. Any other is taken to be about the broker.
 */
export function isRefusal(error: unknown): boolean {
  return (
    (isWirepactError(error) && channelRefusal in error) ||
    hasCode(error, "permission_denied") ||
    hasCode(error, "invalid_config")
  );
}

/** Reads the mark on an error from `Link.publish`. Without one, any of the messages may have been sent. */
export function nonDeliveryOf(error: unknown): NonDelivery | undefined {
  return isWirepactError(error) ? Reflect.get(error, nonDelivery) : undefined;
}
