import { hasCode } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import type { Outage } from "../../flow/loop.ts";
import { pause } from "../../flow/waiting.ts";
import { brokerHeaders } from "../port/message.ts";

/* How a failed message moves on within a broker: to its dead letters, or to wait for a retry. */

const backoff = { initialDelayMs: 50, maxDelayMs: 5000 } as const;
const maxReasonLength = 2000;

/** Who gave up on a message, and why. */
export interface Verdict {
  readonly pool: string | undefined;
  readonly reason: string;
  readonly attempts: number;
}

export function deadLetterHeaders(channel: string, { pool, reason, attempts }: Verdict): Record<string, string> {
  return {
    [brokerHeaders.reason]: reason.slice(0, maxReasonLength),
    [brokerHeaders.channel]: channel,
    [brokerHeaders.attempt]: String(attempts),
    ...(pool !== undefined && { [brokerHeaders.pool]: pool }),
  };
}

export interface Forwarding {
  readonly outage: Outage;
  readonly signal: AbortSignal;
  /** Whether the broker will give the original out again anyway. */
  isMoot(): boolean;
  /**
   * Publishes the copy, and settles the original once that is confirmed. Another client may have sent more than this
   * one can, so after a `too_large` the copy need not be whole.
   */
  send(isWhole: boolean, lastFailure: unknown): Promise<void>;
}

/** Tries until it succeeds, is moot or is aborted, and leaves no outage behind. It never rejects. */
export async function forward(forwarding: Forwarding): Promise<void> {
  const { outage, signal } = forwarding;
  let isWhole = true;
  let lastFailure: unknown;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      await forwarding.send(isWhole, lastFailure);
      break;
    } catch (error) {
      if (forwarding.isMoot()) break;
      lastFailure = error;
      if (isWhole && hasCode(error, "too_large")) isWhole = false;
      else outage.failed(forwarding, error);
      await pause(backoffMs(backoff, failures), signal);
    }
  }
  outage.recovered(forwarding);
}
