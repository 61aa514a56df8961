import { hasCode } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import { outageBackoff } from "../../flow/loop.ts";
import { realPause } from "../../flow/real-time.ts";
import type { Pipeline } from "../pipeline.ts";

/**
 * Waits out a store that is away, within one attempt of a message. So a step that has run is not given up, and an
 * awaited event is not put off to a retry, where a timeout would pass it.
 */
export async function persist<Result>(
  { pipeline, cancellation }: { readonly pipeline: Pipeline; readonly cancellation: Cancellation },
  work: () => Promise<Result>,
): Promise<Result> {
  for (let failures = 0; ; failures++) {
    if (cancellation.isCancelled) throw cancellation.reason;
    try {
      const result = await work();
      pipeline.outage.recovered(persist);
      return result;
    } catch (error) {
      if (hasCode(error, "cancelled")) throw error;
      pipeline.outage.failed(persist, error);
      await realPause(backoffMs(outageBackoff, failures + 1), cancellation.signal);
    }
  }
}
