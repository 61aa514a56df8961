import { hasCode, WirepactError } from "../../contract/errors.ts";

/**
 * Why a broker certainly holds none of a failed publish's messages: no queue wanted them (`unroutable`), or they
 * never left this process (`unsent`).
 */
export type NonDelivery = "unroutable" | "unsent";

const marks = new WeakMap<WirepactError, NonDelivery>();

export function markNonDelivery(error: WirepactError, why: NonDelivery): WirepactError {
  marks.set(error, why);
  return error;
}

const refusals = new WeakSet<WirepactError>();

/** Says that the broker is there, and that it is this channel which takes nothing for now. */
export function markRefusal(error: WirepactError): WirepactError {
  refusals.add(error);
  return error;
}

/**
 * Whether an error from `Link.publish` is about its channel, so that others may work. One about a single message has the
 * code `too_large` or `invalid_argument`. Any other is taken to be about the broker.
 */
export function isRefusal(error: unknown): boolean {
  return (
    refusals.has(error as WirepactError) || hasCode(error, "permission_denied") || hasCode(error, "invalid_config")
  );
}

/** Reads the mark on an error from `Link.publish`. Without one, any of the messages may have been sent. */
export function nonDeliveryOf(error: unknown): NonDelivery | undefined {
  return error instanceof WirepactError ? marks.get(error) : undefined;
}
