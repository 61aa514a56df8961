import type { Codec } from "../codec/codec.ts";
import { maxValuesOf } from "../codec/count.ts";
import { json } from "../codec/json.ts";
import { hasCode, messageOf, WirepactError } from "../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../contract/options.ts";
import { type AnyService, describeService, type OperationsOf } from "../contract/service.ts";
import { hasMediaType } from "../http/media-type.ts";
import type { Refused } from "../runtime/app/demands.ts";
import { type Line, methodsOf } from "../runtime/call/caller.ts";
import { type Client, type ClientSettings, knownClientSettings } from "../runtime/call/types.ts";
import { Encoding } from "../runtime/handler/encoding.ts";
import { noHeaders } from "../runtime/handler/headers.ts";
import { type ItemSource, operationPath, type Reply, type Request } from "../transports/port/calls.ts";
import {
  addressOf,
  answerBytesOf,
  headersOf,
  messageBytesOf,
  replyOf,
  streamHeadersOf,
} from "../transports/rest/protocol.ts";
import { type StreamsOption, semanticsOf } from "../transports/rest/streams/option.ts";
import { EventReader } from "../transports/rest/streams/source.ts";

export interface FetchClientOptions<Streams extends boolean = boolean> extends ClientSettings, StreamsOption<Streams> {
  /** The server's URL, with its base path if it has one. In a browser it may be relative to the page. */
  readonly url: string | URL;
  /** Default: the global `fetch`. */
  readonly fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** "include" sends cookies to another origin. Default: "same-origin". */
  readonly credentials?: "omit" | "same-origin" | "include" | undefined;
  /** Default: 4 MiB. */
  readonly maxMessageBytes?: number | undefined;
  /** The most values in a request or an answer. Default: 250,000. */
  readonly maxValues?: number | undefined;
  /** Default: JSON. */
  readonly codec?: Codec | undefined;
}

const knownOptions: KnownOptions<FetchClientOptions> = {
  url: true,
  fetch: true,
  credentials: true,
  maxMessageBytes: true,
  codec: true,
  maxValues: true,
  streams: "boolean",
  ...knownClientSettings,
};

type StreamCheck<S extends AnyService, Streams extends boolean> = true extends Streams
  ? unknown
  : "stream" extends OperationsOf<S>[keyof OperationsOf<S>]["kind"]
    ? Refused<"This service has a stream, so fetchClient needs streams: true.">
    : unknown;

/** A typed client for a `restServer`, wherever there is `fetch`. It needs no app. */
export function fetchClient<S extends AnyService, Streams extends boolean = false>(
  service: S & StreamCheck<NoInfer<S>, NoInfer<Streams>>,
  options: FetchClientOptions<Streams>,
): Client<S> {
  checkOptions<FetchClientOptions>("fetchClient()", options, knownOptions);
  const { operations } = describeService("fetchClient", service);
  const refused = semanticsOf(options ?? {}).nativeStreaming
    ? undefined
    : operations.find(({ kind }) => kind === "stream");
  if (refused !== undefined) {
    const message = `"${refused.fullName}" is a stream, and fetchClient carries none without streams: true. Set it on both ends.`;
    throw new WirepactError("invalid_config", message);
  }
  const { origin, basePath } = addressOf(options?.url, (globalThis as { location?: URL }).location?.href);
  const maxMessageBytes = messageBytesOf(options.maxMessageBytes);

  async function call(request: Request, events?: EventReader): Promise<Reply> {
    const { fetch: send = fetch, credentials } = options;
    try {
      const response = await send(origin + basePath + operationPath(request.operation), {
        method: "POST",
        headers: events ? streamHeadersOf(request) : headersOf(request, request.timeoutMs),
        body: request.body.length === 0 ? undefined : request.body,
        credentials,
        redirect: "manual",
        signal: (events ?? request).cancellation.signal,
      });
      const contentType = response.headers.get("content-type") ?? undefined;
      const isStreamed =
        events !== undefined && response.status === 200 && hasMediaType(contentType, events.contentType);
      const body = await (isStreamed
        ? handOver(response, events)
        : readAnswer(response, answerBytesOf(maxMessageBytes)));
      return replyOf(response.status, contentType, body, (events ?? request).contentType);
    } catch (cause) {
      if (hasCode(cause, "too_large")) throw cause;
      const message = `${origin} did not answer (${messageOf(cause)}). The request may have run. From another origin, check the server's cors option.`;
      throw new WirepactError("unavailable", message, { cause });
    }
  }

  function stream(request: Request): ItemSource {
    const events = new EventReader(request, maxMessageBytes);
    return events.endWith(call(request, events));
  }

  const name = "fetchClient";
  const encoding = new Encoding(
    { name, maxMessageBytes, codec: options.codec },
    { codecs: [json], maxValues: maxValuesOf(options.maxValues) },
  );
  const line: Line = { name, encoding, contextHeaders: () => noHeaders, call, stream };
  return methodsOf(operations, line, options, []) as Client<S>;
}

/** Gives `events` the whole answer, as fast as it has room, and so leaves no body. */
async function handOver({ body }: Response, events: EventReader): Promise<Uint8Array> {
  // Safari cannot iterate a body.
  const reader = body?.getReader();
  for (let step = await reader?.read(); step?.done === false; step = await reader?.read())
    await events.take(step.value);
  return new Uint8Array();
}

async function readAnswer(response: Response, maxBytes: number): Promise<Uint8Array> {
  let length = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      length += chunk.length;
      if (length > maxBytes) controller.error();
      else controller.enqueue(chunk);
    },
  });
  try {
    return new Uint8Array(await new Response(response.body?.pipeThrough(bounded)).arrayBuffer());
  } catch (error) {
    if (length <= maxBytes) throw error;
    throw new WirepactError("too_large", `The answer is longer than ${maxBytes} bytes. Raise maxMessageBytes.`);
  }
}
