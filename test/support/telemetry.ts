import { context, metrics, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { onTestFinished } from "vitest";

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Registers an OpenTelemetry SDK for one test. */
export function sdk() {
  const [exporter, reader] = [new InMemorySpanExporter(), new Reader()];
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => void [context, trace, metrics].map((api) => api.disable()));
  async function points() {
    const [{ metrics: found }] = (await reader.collect()).resourceMetrics.scopeMetrics;
    return Object.fromEntries(found.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints]));
  }
  return { spans: () => exporter.getFinishedSpans(), points };
}
