import type { Attributes, BatchObservableCallback, Meter } from "@opentelemetry/api";
import type { Reading } from "../../transports/port/transport.ts";
import { runGauge } from "./runs.ts";
import { scheduleGauges } from "./schedules.ts";

/** Reports what a link has waiting each time metrics are collected. Returns what ends that. */
export function observeBacklog(meter: Meter, app: string, read: () => Promise<readonly Reading[]>): () => void {
  const size = meter.createObservableGauge("wirepact.backlog.size", { unit: "{message}" });
  const age = meter.createObservableGauge("wirepact.backlog.age", { unit: "s" });
  const held = meter.createObservableGauge("wirepact.holds.size", { unit: "{message}" });
  /** An SDK may repeat a series' last value, so a hold that has ended is reported as 0. */
  const holds = new Map<string, Attributes>();
  const slots = new Map<string | undefined, Attributes>();
  const schedules = scheduleGauges(meter, app);
  const runs = runGauge(meter, app);
  const all = [...schedules.all, runs.gauge, size, age, held];
  const observe: BatchObservableCallback = async (result) => {
    const entries = await read();
    for (const entry of entries) if ("schedule" in entry) schedules.observe(result, entry);
    runs.observe(
      result,
      entries.filter((entry) => "workflow" in entry),
    );
    const ended = new Map(holds);
    for (const { hold, lane, event, count } of entries.filter((entry) => "hold" in entry)) {
      const name = `${hold} ${lane} ${event}`;
      const place = { ...(lane && { "wirepact.lane": lane }), ...(event && { "wirepact.event": event }) };
      const attributes = { "wirepact.app": app, "wirepact.hold": hold, ...place };
      holds.set(name, attributes);
      ended.delete(name);
      result.observe(held, count, attributes);
    }
    for (const attributes of ended.values()) result.observe(held, 0, attributes);
    for (const [event, attributes] of slots) {
      const isFilled = entries.some((entry) => "stage" in entry && entry.stage === "slot" && entry.lane === event);
      if (!isFilled) result.observe(size, 0, attributes);
    }
    for (const { stage, lane, waiting, oldestAgeMs } of entries.filter((entry) => "stage" in entry)) {
      const attributes = { "wirepact.app": app, "wirepact.stage": stage, ...(lane && { "wirepact.lane": lane }) };
      result.observe(size, waiting, attributes);
      if (stage === "slot") slots.set(lane, attributes);
      else if (stage !== "dead-letter") result.observe(age, (oldestAgeMs ?? 0) / 1000, attributes);
    }
  };
  meter.addBatchObservableCallback(observe, all);
  return () => meter.removeBatchObservableCallback(observe, all);
}
