import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import type { Body } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import { bufferOf } from "../../flow/bytes.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import { bodyFromParser } from "./parsed-body.ts";
import { declaredPrefix, matchedPrefix, type Prefix } from "./prefix.ts";

type Headers = Readonly<Record<string, string>>;

/** A request, as the server that it came through presents it. */
export interface Mount {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** The whole path and query. */
  readonly target: string;
  /** Hands the request back to a framework. */
  readonly pass: (() => void) | undefined;
  prefix(): Prefix;
  /** The body, once a parser has consumed the request. */
  parsedBody(): MaybePromise<Body>;
  send(status: number, headers: Headers, body: Body): void;
  /** Answers with a body that is taken only as fast as the caller reads. */
  stream(status: number, headers: Headers, body: Readable): void;
}

/* The frameworks are described by what is used of them, so that none is imported. */

interface ExpressRequest extends IncomingMessage {
  readonly originalUrl?: string;
  readonly params?: object;
  readonly body?: unknown;
}

interface FastifyRequest {
  readonly raw: IncomingMessage;
  readonly body: unknown;
  readonly routeOptions: { readonly url?: string | undefined };
}

interface FastifyReply {
  readonly raw: ServerResponse;
  code(status: number): unknown;
  headers(headers: Record<string, string>): unknown;
  send(body?: Buffer | Readable): unknown;
  callNotFound(): unknown;
}

interface HonoContext {
  readonly env: unknown;
  readonly req: { readonly routePath: string; arrayBuffer(): Promise<ArrayBuffer> };
}

/** A request listener for node:http, a middleware for Express and Hono, and a route handler or hook for Fastify. */
export interface MountHandler {
  (context: HonoContext, next: () => Promise<void>): Promise<Response | undefined>;
  (request: FastifyRequest, reply: FastifyReply, done?: () => void): void;
  /** No call resolves to this. For its Hono form, the types of `addHook` take the handler to be an async hook. */
  (request: FastifyRequest, reply: FastifyReply): Promise<unknown>;
  (request: IncomingMessage, response: ServerResponse, next?: () => void): void;
}

export function handlerOf(accept: (mount: Mount) => void): MountHandler {
  const handler = (first: unknown, second: unknown, next?: () => void): unknown => {
    if (typeof second === "function") return throughHono(first as HonoContext, second as () => Promise<void>, accept);
    if ("raw" in (second as object)) return accept(fastifyMount(first as FastifyRequest, second as FastifyReply, next));
    return accept(new NodeMount(first as ExpressRequest, second as ServerResponse, next));
  };
  return handler as MountHandler;
}

/** node:http, and Express, which extends its objects. */
export class NodeMount implements Mount {
  readonly request: ExpressRequest;
  readonly response: ServerResponse;
  readonly target: string;
  readonly pass: (() => void) | undefined;

  constructor(request: ExpressRequest, response: ServerResponse, next?: () => void) {
    this.request = request;
    this.response = response;
    this.target = request.originalUrl ?? request.url ?? "/";
    this.pass = next;
  }

  prefix(): Prefix {
    return matchedPrefix(this.target, this.request.url ?? "/", this.request.params);
  }

  parsedBody(): Body {
    return bodyFromParser(this.request, this.request.body);
  }

  send(status: number, headers: Headers, body: Body): void {
    // Other middleware, such as a timeout, may have answered already.
    if (!this.response.headersSent) this.response.writeHead(status, headers).end(body);
  }

  stream(status: number, headers: Headers, body: Readable): void {
    if (!this.response.headersSent) body.pipe(this.response.writeHead(status, headers));
  }
}

function fastifyMount(request: FastifyRequest, reply: FastifyReply, done: (() => void) | undefined): Mount {
  return {
    request: request.raw,
    response: reply.raw,
    target: request.raw.url ?? "/",
    pass: done ?? (() => reply.callNotFound()),
    prefix: () => declaredPrefix(request.routeOptions.url),
    parsedBody: () => bodyFromParser(request.raw, request.body),
    send(status, headers, body): void {
      reply.code(status);
      reply.headers(headers);
      reply.send(body.length === 0 ? undefined : bufferOf(body));
    },
    stream(status, headers, body): void {
      reply.code(status);
      reply.headers(headers);
      reply.send(body);
    },
  };
}

function throughHono(
  { env, req }: HonoContext,
  next: () => Promise<void>,
  accept: (mount: Mount) => void,
): Promise<Response | undefined> {
  const { incoming, outgoing } = (env ?? {}) as { incoming?: IncomingMessage; outgoing?: ServerResponse };
  if (incoming === undefined || outgoing === undefined) {
    throw new WirepactError("invalid_config", "Wirepact's handler needs Hono to be served by @hono/node-server.");
  }
  return new Promise((resolve) =>
    accept({
      request: incoming,
      response: outgoing,
      target: incoming.url ?? "/",
      pass: () => resolve(next().then(() => undefined)),
      prefix: () => declaredPrefix(req.routePath),
      parsedBody: async () => new Uint8Array(await req.arrayBuffer()),
      send: (status, headers, body) => resolve(new Response(body.length === 0 ? null : body, { status, headers })),
      stream: (status, headers, body) => resolve(new Response(webStreamOf(body), { status, headers })),
    }),
  );
}

/** By default it would read thousands of pieces ahead. */
function webStreamOf(body: Readable): ReadableStream {
  return Readable.toWeb(body, { strategy: { highWaterMark: 1 } }) as ReadableStream;
}
