import { STATUS_CODES } from "node:http";
import type { Body } from "../../../codec/codec.ts";
import { isWirepactError, WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import type { InFlight } from "../../../flow/in-flight.ts";
import type { Logger } from "../../../flow/logger.ts";
import { andThen, isThenable, type MaybePromise } from "../../../flow/maybe.ts";
import { type BodyLimits, checkLength, readBody } from "../../../http/body.ts";
import type { Mount } from "../../../http/mounting/mounts.ts";
import type { Reader } from "../../../http/reader.ts";
import type { Unread } from "../../../http/unread.ts";
import { maxBatchBytes } from "../../kit/batching/packing.ts";
import { batchHeader } from "../../kit/batching/protocol.ts";
import type { BatchRunner } from "../../kit/batching/runner.ts";
import type { Incoming, Reply, Route } from "../../port/calls.ts";
import { type Headers, headerNames } from "../../port/message.ts";
import { internalError, stoppedError, toWireError, type WireError } from "../../port/wire-error.ts";
import { assemblerOf } from "../input/assemble.ts";
import { statusOf, writeProblem } from "../problem.ts";
import type { Endpoint } from "../routing/router.ts";
import { EventSink, eventStreamHeaders, isInterruption } from "../streams/sink.ts";
import { packsHeaders, readBatch } from "./batch.ts";
import { Outflow, pieceBytes, readerOf } from "./outflow.ts";
import { awaitTurn, isPipelined } from "./pipelining.ts";
import {
  checkEncoding,
  checkKind,
  contentTypeOf,
  hasBody,
  idOf,
  isEventSource,
  isUnsupportedMedia,
  plainHeaders,
  timeoutOf,
  UnsupportedMedia,
} from "./request-headers.ts";
import { headersFor, sendInterruption, sendProblem } from "./whole-answers.ts";

/** What the requests to one running app share. */
export interface Site {
  readonly logger: Logger;
  readonly limits: BodyLimits;
  readonly unread: Unread;
  /** The codecs' content types. The first is for a request that names none. */
  readonly contentTypes: readonly string[];
  readonly batches: BatchRunner;
  readonly heartbeatMs: number;
  /** An exchange is here from its `run` until it has ended. */
  readonly running: InFlight<Exchange, true>;
}

/** A request's endpoint, and the parts of its URL that parameters come from. */
export interface Match {
  readonly endpoint: Endpoint;
  readonly segments: readonly string[];
  readonly query: string;
}

/** A reply that is no longer than this counts only if the system did not take it at once. */
const tinyReplyBytes = 4096;

/** The reply of a batch or stream, whose items have gone ahead of it. */
function replyAfter(error: WireError | undefined): Reply {
  return error ? { error } : { error, body: "" };
}

/** One request, from its headers to its answer. */
export class Exchange {
  readonly #site: Site;
  readonly #mount: Mount;
  readonly #match: Match;
  readonly #cors: Headers | undefined;
  readonly #cancellation = new Cancellation();
  #contentType = "";
  /** A batch's answers. The response begins with the first. */
  #packs: Outflow | undefined;
  #events: EventSink | undefined;
  #knownReader: Reader | undefined;
  #isOver = false;

  constructor(site: Site, mount: Mount, match: Match, cors: Headers | undefined) {
    this.#site = site;
    this.#mount = mount;
    this.#match = match;
    this.#cors = cors;
  }

  run(): void {
    this.#site.running.set(this, true);
    if (!isPipelined(this.#mount)) this.#read();
    else {
      awaitTurn(this.#mount, this.#site.limits.arrivals).then(
        () => this.#isOver || this.#read(),
        (error: unknown) => this.#refuse(error),
      );
    }
  }

  get #reader(): Reader {
    this.#knownReader ??= readerOf(this.#site.unread, this.#mount.response, this.#events !== undefined);
    return this.#knownReader;
  }

  #read(): void {
    const { request } = this.#mount;
    try {
      this.#contentType = contentTypeOf(request, this.#site.contentTypes);
      if (!hasBody(request.headers)) this.#call("");
      else if (request.readableDidRead || request.readableEnded) this.#await(this.#parsedBody());
      else {
        checkEncoding(request.headers);
        this.#await(readBody(request, this.#limits()));
      }
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** Ends it for a drain. */
  interrupt(reason: unknown): void {
    this.#cancellation.cancel(reason);
    // A stream's reader may pause without limit, which would keep a framework's server from closing.
    if (this.#events?.isOpen && this.#mount.response.writableLength > 0) this.#mount.response.destroy();
    this.#fail(503, stoppedError);
  }

  /** Whether its reader would open it again by itself, on another replica. */
  get isReopened(): boolean {
    return this.#events?.isOpen === true && this.#isForEventSource();
  }

  async #parsedBody(): Promise<Body> {
    const body = await this.#mount.parsedBody();
    checkLength(Buffer.byteLength(body), this.#limits());
    return body;
  }

  #isBatch(): boolean {
    return this.#mount.request.headers[batchHeader] !== undefined && this.#match.endpoint.parameters === undefined;
  }

  #limits(): BodyLimits {
    const { limits } = this.#site;
    return limits.maxBytes < maxBatchBytes && this.#isBatch() ? { ...limits, maxBytes: maxBatchBytes } : limits;
  }

  #await(reading: Promise<Body>): void {
    reading.then(
      (body) => this.#call(body),
      (error: unknown) => this.#refuse(error),
    );
  }

  #call(body: Body): void {
    if (this.#isOver) return;
    const { request, response } = this.#mount;
    const { headers } = request;
    const { endpoint, segments, query } = this.#match;
    try {
      const incoming: Incoming = {
        id: idOf(headers),
        headers: plainHeaders(headers),
        contentType: this.#contentType,
        body,
        timeoutMs: timeoutOf(headers),
        cancellation: this.#cancellation,
        assemble: assemblerOf(endpoint, segments, query, headers[headerNames.version]?.toString()),
      };
      const reply = this.#start(incoming);
      if (response.destroyed) this.#abandon();
      else if (isThenable(reply)) response.on("close", () => this.#abandon());
      andThen(reply, (settled) => this.#answer(settled));
    } catch (error) {
      this.#refuse(error);
    }
  }

  #start(incoming: Incoming): MaybePromise<Reply> {
    const { target, parameters } = this.#match.endpoint;
    if (target.operation !== undefined) {
      checkKind(target.operation, this.#mount.request.headers, parameters === undefined);
      if (target.operation.kind === "stream") return this.#runStream(target as Route, incoming);
    }
    return this.#isBatch() ? this.#runBatch(incoming) : target.call(incoming);
  }

  #runStream(route: Route, incoming: Incoming): Promise<Reply> {
    const headers = { ...this.#cors, ...eventStreamHeaders };
    this.#events = new EventSink({ contentType: this.#contentType, heartbeatMs: this.#site.heartbeatMs }, () => {
      if (this.#mount.request.method !== "HEAD") return this.#open(200, headers);
      this.#abandon();
      this.#mount.send(200, headers, "");
      this.#end(() => {});
      return undefined;
    });
    return route.stream(incoming, this.#events).then(replyAfter);
  }

  /** The request's own content type is that of its wrapping, so Accept names the calls' codec. */
  #runBatch(incoming: Incoming): Promise<Reply> {
    const { batches, contentTypes } = this.#site;
    const calls = { ...incoming, contentType: incoming.headers.accept ?? "", body: readBatch(incoming.body) };
    if (!contentTypes.includes(calls.contentType)) {
      throw new UnsupportedMedia("malformed", `A batch's Accept header must be ${contentTypes.join(" or ")}.`);
    }
    const write = (packed: Body): undefined => {
      // Later answers are dropped. A framework may not have written the response that takes their place yet.
      const { writableEnded, destroyed } = this.#mount.response;
      if (!this.#isOver && !writableEnded && !destroyed) this.#openPacks().add(packed);
    };
    return batches.run(this.#match.endpoint.target, calls, { write }, this.#reader).then(replyAfter);
  }

  #openPacks(): Outflow {
    this.#packs ??= this.#open(200, { ...this.#cors, ...packsHeaders });
    return this.#packs;
  }

  #open(status: number, headers: Headers): Outflow {
    const outflow = new Outflow(this.#reader, this.#mount.response);
    this.#mount.stream(status, headers, outflow);
    return outflow;
  }

  /** Sends a whole answer, if there is room to hold it until it is read. */
  send(status: number, headers: Headers, body: Body): void {
    const mount = this.#mount;
    const bytes = Number(headers["content-length"]);
    const refusal = bytes > tinyReplyBytes ? this.#reader.refusalOf(bytes) : undefined;
    if (refusal !== undefined) sendProblem(mount, 503, refusal, this.#cors);
    else if (bytes > pieceBytes) {
      const outflow = this.#open(status, headers);
      outflow.add(body);
      outflow.finish();
    } else {
      mount.send(status, headers, body);
      if (bytes > tinyReplyBytes || mount.response.writableLength > 0) this.#reader.add(bytes);
    }
  }

  #abandon(): void {
    if (!this.#isOver) this.#cancellation.cancel(new WirepactError("cancelled", "The caller went away."));
  }

  #answer({ error, body }: Reply): void {
    if (error !== undefined) this.#fail(statusOf(error, this.#match.endpoint.target.operation), error);
    else this.#end(() => this.#succeed(body));
  }

  #succeed(body: Body): void {
    if (this.#events !== undefined) {
      // Middleware may end a stream without running its handler.
      if (!this.#events.isOpen) this.#events.open();
      this.#events.end();
    } else if (this.#isBatch()) this.#openPacks().finish();
    else if (body.length === 0) this.#mount.send(204, this.#cors ?? {}, body);
    else {
      const headers = headersFor(this.#contentType, body);
      this.send(200, this.#cors === undefined ? headers : { ...this.#cors, ...headers }, body);
    }
  }

  /** Answers a request that could not be given to its handler. */
  #refuse(err: unknown): void {
    if (isUnsupportedMedia(err)) this.#fail(415, toWireError(err));
    else if (isWirepactError(err) && err.code !== "invalid_config") {
      const error = toWireError(err);
      this.#fail(error.code === "timeout" ? 408 : statusOf(error), error);
    } else {
      this.#site.logger.error({ err, path: this.#match.endpoint.path }, "A request could not be read.");
      this.#fail(500, internalError);
    }
  }

  #fail(status: number, error: WireError): void {
    this.#end(() => {
      if (this.#events?.isOpen) this.#events.end({ error, problem: writeProblem(error, status, STATUS_CODES[status]) });
      else if (this.#packs !== undefined) this.#packs.finish();
      else if (isInterruption(error) && this.#isForEventSource()) sendInterruption(this, error, this.#cors);
      else sendProblem(this, status, error, this.#cors);
    });
  }

  #isForEventSource(): boolean {
    return this.#match.endpoint.target.operation?.kind === "stream" && isEventSource(this.#mount.request);
  }

  /** Only the first answer is sent. */
  #end(send: () => void): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#site.running.delete(this);
    try {
      send();
    } catch (err) {
      this.#site.logger.error({ err, path: this.#match.endpoint.path }, "An answer could not be written.");
      this.#mount.response.destroy();
    }
  }
}
