import type { Metadata } from "@grpc/grpc-js";
import type { Body } from "../../../codec/codec.ts";
import { json } from "../../../codec/json.ts";
import type { Operation } from "../../../contract/service.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { andThen } from "../../../flow/maybe.ts";
import { mediaTypeOf } from "../../../http/media-type.ts";
import type { Reader } from "../../../http/reader.ts";
import { batchHeader } from "../../kit/batching/protocol.ts";
import { BatchRunner } from "../../kit/batching/runner.ts";
import { Running } from "../../kit/running.ts";
import type { Incoming, Route } from "../../port/calls.ts";
import { addresseeHeader, misdirected } from "../../port/discovery.ts";
import type { Headers } from "../../port/message.ts";
import { otherKindError, tooLarge, type WireError } from "../../port/wire-error.ts";
import { typedContentType } from "../typed/codec.ts";
import { metadataNames, readRequest, wrap } from "../wire.ts";
import type { Exchange } from "./exchange.ts";
import { BatchingSink } from "./sink.ts";
import { TurnLimit } from "./turn-limit.ts";
import { TypedSink } from "./typed-sink.ts";

/** Takes exchanges to their routes, and knows which are running. */
export class Dispatcher {
  readonly #maxMessageBytes: number;
  readonly #addressee: string | undefined;
  readonly #running = new Running();
  readonly #batches: BatchRunner;
  readonly #turnLimit = new TurnLimit();
  #isDraining = false;

  /** `addressee` is what clients that found the server through discovery call it. */
  constructor(maxMessageBytes: number, addressee: string | undefined) {
    this.#addressee = addressee;
    this.#batches = new BatchRunner(maxMessageBytes);
    this.#maxMessageBytes = maxMessageBytes;
  }

  dispatch(route: Route, exchange: Exchange, request: Buffer): void {
    this.#turnLimit.run(() => this.#start(route, exchange, request), exchange.metadata.get(batchHeader).length > 0);
  }

  #start(route: Route, exchange: Exchange, request: Buffer): void {
    const { operation } = route;
    const [addressee] = exchange.metadata.get(addresseeHeader);
    if (addressee !== undefined && addressee !== this.#addressee) {
      exchange.fail(misdirected, metadataNames.misdirected);
      return;
    }
    if (this.#isDraining) {
      const message = `The server is stopping, so "${operation.fullName}" was not run.`;
      exchange.fail({ code: "unavailable", message }, metadataNames.draining);
      return;
    }
    const reader = exchange.meetReader(operation.kind);
    if (reader === undefined) return;
    if (!reader.hasRoom) {
      exchange.awaitRoom(reader, request, () => this.dispatch(route, exchange, request));
      return;
    }
    const incoming =
      obstacleIn(exchange.metadata, operation) ?? this.#read(exchange, request, operation.kind === "call");
    if ("code" in incoming) {
      exchange.fail(incoming);
      return;
    }
    this.#run(route, exchange, incoming, reader);
  }

  #run(route: Route, exchange: Exchange, incoming: Incoming, reader: Reader): void {
    // A call runs until its answer is out, so that a drain also waits for a slow reader.
    const cancellation = this.#running.begin(exchange.cancellation);
    exchange.onClose = (): void => this.#running.end(cancellation);
    cancellation.onCancel(exchange.onClose);
    if (route.operation.kind === "stream") {
      const sink = exchange.isTyped ? new TypedSink(exchange) : new BatchingSink(exchange);
      runStream(exchange, incoming, sink, route.stream(incoming, sink));
    } else if (exchange.isTyped || incoming.headers[batchHeader] === undefined)
      runCall(route, exchange, incoming, reader);
    else {
      const sink = new BatchingSink(exchange);
      runStream(exchange, incoming, sink, this.#batches.run(route, incoming, sink, reader));
    }
  }

  drain(deadline: AbortSignal): Promise<void> {
    this.#isDraining = true;
    return this.#running.drain(deadline);
  }

  #read(exchange: Exchange, request: Buffer, isCall: boolean): Incoming | WireError {
    const { metadata, timeoutMs, cancellation, isTyped } = exchange;
    const [type] = metadata.get(metadataNames.contentType);
    const contentType = type === undefined ? json.contentType : mediaTypeOf(String(type));
    const isOurs = metadata.get(metadataNames.caller).length > 0;
    // Either kind of message could pass for the other, if its first field is text.
    if (isOurs && isTyped && contentType !== typedContentType) {
      return {
        code: "malformed",
        message: "This method takes the messages of a .proto. Give grpcClient the same proto.",
      };
    }
    const mayBeBatch = isCall && !isTyped;
    const body = isTyped ? request : readRequest(request);
    if (body === undefined) {
      return {
        code: "malformed",
        message: "The message is not a wirepact.grpc.Request. Put the input in its body, or give grpcServer a proto.",
      };
    }
    // The limit is for each call of a batch.
    if (body.length > this.#maxMessageBytes && !(mayBeBatch && metadata.get(batchHeader).length > 0))
      return tooLarge("input", body, this.#maxMessageBytes);
    const isParsedAgain = isTyped && isOurs;
    return { headers: headersOf(metadata), contentType, body, timeoutMs, cancellation, isParsedAgain };
  }
}

function runCall(route: Route, exchange: Exchange, incoming: Incoming, reader: Reader): void {
  andThen(route.call(incoming), ({ error, body }) => {
    forgetBody(incoming);
    if (error !== undefined) return exchange.fail(error);
    const refusal = reader.refusalOf(body.length);
    if (refusal !== undefined) return exchange.fail(refusal);
    exchange.send(exchange.isTyped ? bufferOf(body) : wrap([body]));
    exchange.end();
  });
}

function runStream(
  exchange: Exchange,
  incoming: Incoming,
  sink: BatchingSink | TypedSink,
  outcome: Promise<WireError | undefined>,
): void {
  outcome.then((error) => {
    forgetBody(incoming);
    sink.flush();
    if (error === undefined) exchange.end();
    else exchange.fail(error);
  });
}

/** Frees the body of a request that has been answered, which would otherwise last until its reply had been read. */
function forgetBody(incoming: Incoming): void {
  (incoming as { body: Body }).body = "";
}

function obstacleIn(metadata: Metadata, operation: Operation): WireError | undefined {
  const { kind, fullName, idempotent } = operation;
  const [expected] = metadata.get(metadataNames.caller);
  if (expected === undefined) return undefined;
  if (expected !== kind) return otherKindError(operation, expected);
  // A channel that the user supplies may have a retry policy, or be given one through DNS.
  if (idempotent || metadata.get("grpc-previous-rpc-attempts").length === 0) return undefined;
  const message = `"${fullName}" is not idempotent, so its channel's resend was not run. An earlier attempt may have run.`;
  return { code: "unavailable", message };
}

const notHeaders = new RegExp(`^grpc-|-bin$|^(${metadataNames.caller}|${metadataNames.contentType}|__proto__)$`);

function headersOf(metadata: Metadata): Headers {
  const headers: Record<string, string> = {};
  for (const [name, values] of Object.entries(metadata.toJSON())) {
    if (!notHeaders.test(name)) headers[name] = values.join(", ");
  }
  return headers;
}
