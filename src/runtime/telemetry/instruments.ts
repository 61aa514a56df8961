import type * as Api from "@opentelemetry/api";
import { loadDriver } from "../../flow/drivers/load.ts";
import requireApi from "../../flow/drivers/opentelemetry.cjs";
import { type Headers, headerNames } from "../../transports/port/message.ts";
import { isTraceparent } from "../handler/scope.ts";

/** Every copy of the API package registers its SDK under this one name. */
const registered = Symbol.for("opentelemetry.js.api.1");

const seconds = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600];

export interface Step {
  readonly name: string;
  readonly kind: keyof typeof Api.SpanKind;
  /** What the span and its duration both carry. */
  readonly attributes: Api.Attributes;
  /** What only the span carries, as it would give a metric too many series. */
  readonly details?: Api.Attributes;
  readonly headers: Headers;
  /** The headers of other messages, whose senders' spans it links to. */
  readonly linked?: readonly Headers[] | undefined;
  readonly duration: Api.Histogram;
}

/** A span under way. */
export interface Traced {
  /** The step's headers, naming this span as the parent of whatever follows. */
  readonly headers: Headers;
  within<Result>(work: () => Result): Result;
  /** Only the first call counts. An error is given by its code alone, since its message may quote a payload. */
  end(errorType?: string): void;
}

/** The tracer and the meters of the SDK that the process has registered. */
export class Instruments {
  readonly meter: Api.Meter;
  readonly durations: Readonly<Record<"send" | "process" | "client" | "server" | "lag" | "step", Api.Histogram>>;
  readonly counters: Readonly<Record<"sent" | "retries" | "snoozes" | "deadLetters", Api.Counter>>;
  readonly #api: typeof Api;
  readonly #tracer: Api.Tracer;

  /** With no SDK there are none, and the API package is not even loaded. */
  static find(): Instruments | undefined {
    const globals: { trace?: unknown; metrics?: unknown } | undefined = Reflect.get(globalThis, registered);
    if (globals?.trace === undefined && globals?.metrics === undefined) return undefined;
    return new Instruments(loadDriver(requireApi, "Reporting to this process's OpenTelemetry SDK"));
  }

  constructor(api: typeof Api) {
    const meter = api.metrics.getMeter("wirepact");
    const histogram = (name: string): Api.Histogram =>
      meter.createHistogram(name, { unit: "s", advice: { explicitBucketBoundaries: seconds } });
    const counter = (name: string): Api.Counter => meter.createCounter(name, { unit: "{message}" });
    this.#api = api;
    this.#tracer = api.trace.getTracer("wirepact");
    this.meter = meter;
    this.durations = {
      send: histogram("messaging.client.operation.duration"),
      process: histogram("messaging.process.duration"),
      client: histogram("rpc.client.call.duration"),
      server: histogram("rpc.server.call.duration"),
      lag: histogram("wirepact.message.lag"),
      step: histogram("wirepact.workflow.step.duration"),
    };
    this.counters = {
      sent: counter("messaging.client.sent.messages"),
      retries: counter("wirepact.message.retries"),
      snoozes: counter("wirepact.message.snoozes"),
      deadLetters: counter("wirepact.message.dead_letters"),
    };
  }

  begin({ name, kind, attributes, details, headers, linked, duration }: Step): Traced {
    const { context, trace, SpanKind, SpanStatusCode } = this.#api;
    const parent = this.#parentOf(headers, kind !== "CONSUMER" && kind !== "SERVER");
    const senders = linked?.flatMap((own) => trace.getSpanContext(this.#parentOf(own, false)) ?? []) ?? [];
    const links = [...new Map(senders.map((sender) => [sender.spanId, { context: sender }])).values()];
    const span = this.#tracer.startSpan(
      name,
      { kind: SpanKind[kind], attributes: { ...attributes, ...details }, links },
      parent,
    );
    const inside = trace.setSpan(parent, span);
    const startedAt = performance.now();
    let hasEnded = false;
    return {
      headers: this.#inject(headers, span.spanContext()),
      within: (work) => context.with(inside, work),
      end(errorType): void {
        if (hasEnded) return;
        hasEnded = true;
        const outcome = errorType === undefined ? {} : { "error.type": errorType };
        if (errorType !== undefined) span.setAttributes(outcome).setStatus({ code: SpanStatusCode.ERROR });
        span.end();
        duration.record((performance.now() - startedAt) / 1000, { ...attributes, ...outcome });
      },
    };
  }

  /** The active span is the parent of a send or a step. What is active where a message arrives has nothing to do with it. */
  #parentOf(headers: Headers, isOwnWork: boolean): Api.Context {
    const { context, trace, createTraceState, ROOT_CONTEXT } = this.#api;
    const base = isOwnWork ? context.active() : ROOT_CONTEXT;
    const traceparent = headers[headerNames.traceparent];
    if (trace.getSpan(base) !== undefined || !isTraceparent(traceparent)) return base;
    const [, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
    const traceState = createTraceState(headers[headerNames.tracestate]);
    return trace.setSpanContext(base, {
      traceId,
      spanId,
      traceFlags: Number.parseInt(flags, 16),
      traceState,
      isRemote: true,
    });
  }

  #inject(headers: Headers, span: Api.SpanContext): Headers {
    if (!this.#api.isSpanContextValid(span)) return headers;
    const { [headerNames.tracestate]: _, ...others } = headers;
    const traceparent = `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`;
    const tracestate = span.traceState?.serialize();
    return {
      ...others,
      [headerNames.traceparent]: traceparent,
      ...(tracestate && { [headerNames.tracestate]: tracestate }),
    };
  }
}
