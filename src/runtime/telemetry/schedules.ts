import type { BatchObservableResult, Meter, Observable } from "@opentelemetry/api";
import type { ScheduleCount } from "../../transports/port/schedule.ts";

/** The figures are the store's, so every replica reports the same ones. */
export function scheduleGauges(
  meter: Meter,
  app: string,
): { readonly all: Observable[]; observe(result: BatchObservableResult, count: ScheduleCount): void } {
  const last = meter.createObservableGauge("wirepact.schedule.last_tick", { unit: "s" });
  const next = meter.createObservableGauge("wirepact.schedule.next_tick", { unit: "s" });
  const lost = meter.createObservableGauge("wirepact.schedule.unfired", { unit: "{tick}" });
  return {
    all: [last, next, lost],
    observe(result, { event, schedule, lastTickAt, nextTickAt, failed, skipped }): void {
      const place = {
        "wirepact.app": app,
        "wirepact.event": event,
        ...(schedule && { "wirepact.schedule": schedule }),
      };
      if (lastTickAt !== undefined) result.observe(last, lastTickAt.getTime() / 1000, place);
      result.observe(next, nextTickAt.getTime() / 1000, place);
      result.observe(lost, failed, { ...place, "wirepact.reason": "failed" });
      result.observe(lost, skipped, { ...place, "wirepact.reason": "skipped" });
    },
  };
}
