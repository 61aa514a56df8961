import type { IncomingHttpHeaders } from "node:http";
import type { SecureContextOptions } from "node:tls";
import type { Agent, Dispatcher } from "undici";
import { WirepactError } from "../contract/errors.ts";
import { type Cancellation, isCancellation } from "../flow/cancellation.ts";
import { Semaphore, type Taker } from "../flow/semaphore.ts";
import { onAbort } from "../flow/shared-signal.ts";
import { hasMediaType } from "./media-type.ts";

export interface HttpClientOptions {
  /** What to trust (`ca`) and to present (`key`, `cert`) over HTTPS. */
  readonly tls?: SecureContextOptions | undefined;
  /** For each origin. Further requests wait for a connection. Default: 256. */
  readonly maxConnections?: number | undefined;
  /** Default: 5 s. */
  readonly connectTimeoutMs?: number | undefined;
}

export interface HttpRequest {
  readonly origin: string;
  readonly path: string;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array | undefined;
  readonly maxResponseBytes: number;
  /** A request has no time limit but this one and `cancel`. */
  readonly timeoutMs?: number | undefined;
  readonly cancel?: Cancellation | AbortSignal | undefined;
  readonly streamed?: Streamed | undefined;
}

/** A 200 answer of this content type is handed over as it arrives, and not kept or bounded. */
export interface Streamed {
  readonly contentType: string;
  /** A promise pauses the answer until it resolves. */
  take(chunk: Buffer): Promise<void> | undefined;
}

export interface HttpResponse {
  readonly kind: "response";
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export interface HttpFailure {
  /** `unsent`: no byte was written. `unanswered`: the request may have arrived. */
  readonly kind: "unsent" | "unanswered";
  /** The network's error, the reason for cancelling, or a WirepactError of `timeout` or `too_large`. */
  readonly error: unknown;
}

export type HttpOutcome = HttpResponse | HttpFailure;

export const defaultMaxConnections = 256;

/** Sends requests over kept-alive connections. It never resends one, and follows no redirect. */
export class HttpClient {
  readonly #options: HttpClientOptions;
  readonly #byOrigin = new Map<string, Semaphore>();
  readonly #connecting = new Set<AbortController>();
  #opening: Promise<Agent> | undefined;

  constructor(options: HttpClientOptions = {}) {
    this.#options = options;
  }

  /** Loads undici, which takes longer than all of Wirepact, so a process that never sends is spared it. */
  open(): Promise<Agent> {
    // For the bare name, Bun gives a stand-in that cannot dispatch.
    this.#opening ??= import("undici/index.js").then(({ default: undici }) => this.#newAgent(undici));
    return this.#opening;
  }

  /** It never rejects. */
  send(request: HttpRequest): Promise<HttpOutcome> {
    return new Promise((resolve) => {
      this.open().then(
        (agent) => new Exchange(request, agent, this.#connectionsTo(request.origin), resolve).start(),
        (error: unknown) => resolve({ kind: "unsent", error }),
      );
    });
  }

  /** Fails the requests in flight, and closes every connection, even one still being made. */
  async close(): Promise<void> {
    const closed = new WirepactError("not_running", "The client is closed.");
    this.#opening ??= Promise.reject(closed);
    const agent = await this.#opening.catch(() => undefined);
    const destroyed = agent?.destroy();
    for (const attempt of this.#connecting) attempt.abort(closed);
    await destroyed;
  }

  #newAgent({ Agent, buildConnector }: Pick<typeof import("undici"), "Agent" | "buildConnector">): Agent {
    const { tls, maxConnections = defaultMaxConnections, connectTimeoutMs = 5000 } = this.#options;
    return new Agent({
      connections: maxConnections,
      headersTimeout: 0,
      bodyTimeout: 0,
      // A connection idles out 2 s before the time that its server announces, or after 4 s if it announces none.
      keepAliveTimeout: 4000,
      keepAliveTimeoutThreshold: 2000,
      keepAliveMaxTimeout: 30_000,
      connect: (options, callback): void => {
        // Node never takes a socket's listener off its signal, so each has a signal of its own.
        const attempt = new AbortController();
        this.#connecting.add(attempt);
        const settings = { ...tls, timeout: connectTimeoutMs, signal: attempt.signal, maxCachedSessions: 0 };
        buildConnector(settings)(options, (...result) => {
          this.#connecting.delete(attempt);
          callback(...result);
        });
      },
    });
  }

  /**
   * undici's own queue cannot forget a request that was given up: it keeps the body, and then spends a connection on
   * it, so an overload would outlast its cause.
   */
  #connectionsTo(origin: string): Semaphore {
    const known = this.#byOrigin.get(origin);
    if (known !== undefined) return known;
    for (const [other, { running }] of this.#byOrigin) if (running === 0) this.#byOrigin.delete(other);
    const connections = new Semaphore(this.#options.maxConnections ?? defaultMaxConnections);
    this.#byOrigin.set(origin, connections);
    return connections;
  }
}

class Exchange implements Dispatcher.DispatchHandler, Taker {
  readonly #request: HttpRequest;
  readonly #dispatcher: Dispatcher;
  readonly #connections: Semaphore;
  #hasConnection = false;
  #resolve: ((outcome: HttpOutcome) => void) | undefined;
  /** Present from the moment that the request is written. */
  #controller: Dispatcher.DispatchController | undefined;
  #timer: NodeJS.Timeout | undefined;
  #stopListening: (() => void) | undefined;
  #status = 0;
  #headers: IncomingHttpHeaders | undefined;
  #streamed: Streamed | undefined;
  #chunks: Buffer[] = [];
  #length = 0;

  constructor(
    request: HttpRequest,
    dispatcher: Dispatcher,
    connections: Semaphore,
    resolve: (outcome: HttpOutcome) => void,
  ) {
    this.#request = request;
    this.#dispatcher = dispatcher;
    this.#connections = connections;
    this.#resolve = resolve;
  }

  start(): void {
    const { cancel, timeoutMs } = this.#request;
    if (isCancellation(cancel)) cancel.onCancel((reason) => this.#abandon(reason));
    else if (cancel?.aborted) this.#abandon(cancel.reason);
    else this.#stopListening = cancel && onAbort(cancel, () => this.#abandon(cancel.reason));
    if (this.#resolve === undefined) return;
    if (timeoutMs !== undefined) {
      const expire = (): void => this.#abandon(new WirepactError("timeout", `No answer came within ${timeoutMs} ms.`));
      this.#timer = setTimeout(expire, timeoutMs);
    }
    this.#connections.enter(this);
  }

  begin(): void {
    const { origin, path, method, headers, body } = this.#request;
    this.#hasConnection = true;
    if (this.#resolve === undefined) this.#freeConnection();
    else this.#dispatcher.dispatch({ origin, path, method, headers, body }, this);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.#resolve === undefined) controller.abort(givenUp);
    else this.#controller = controller;
  }

  onResponseStart(_controller: unknown, status: number, headers: IncomingHttpHeaders): void {
    this.#status = status;
    this.#headers = headers;
    const { streamed } = this.#request;
    if (streamed === undefined || status !== 200) return;
    if (hasMediaType(String(headers["content-type"]), streamed.contentType)) this.#streamed = streamed;
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    const { maxResponseBytes } = this.#request;
    if (this.#streamed !== undefined) {
      const room = this.#streamed.take(chunk);
      if (room === undefined) return;
      controller.pause();
      room.then(() => this.#resolve === undefined || controller.resume());
      return;
    }
    this.#length += chunk.length;
    if (this.#length <= maxResponseBytes) this.#chunks.push(chunk);
    else this.#abandon(new WirepactError("too_large", `The answer is longer than ${maxResponseBytes} bytes.`));
  }

  onResponseEnd(): void {
    this.#freeConnection();
    const body = Buffer.concat(this.#chunks, this.#length);
    this.#settle({ kind: "response", status: this.#status, headers: this.#headers ?? {}, body });
  }

  onResponseError(_controller: unknown, error: unknown): void {
    this.#freeConnection();
    this.#fail(error);
  }

  #freeConnection(): void {
    if (this.#hasConnection) this.#connections.leave();
    this.#hasConnection = false;
  }

  #fail(error: unknown): void {
    this.#settle({ kind: this.#controller === undefined ? "unsent" : "unanswered", error });
  }

  #abandon(error: unknown): void {
    if (this.#resolve === undefined) return;
    this.#connections.withdraw(this);
    this.#fail(error);
    this.#controller?.abort(givenUp);
  }

  #settle(outcome: HttpOutcome): void {
    this.#stopListening?.();
    clearTimeout(this.#timer);
    this.#resolve?.(outcome);
    this.#resolve = undefined;
  }
}

const givenUp = new WirepactError("cancelled", "The request was given up.");
